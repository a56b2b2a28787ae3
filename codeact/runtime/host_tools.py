"""Makes the caller's functions callable from cells. They run on the host, and only JSON is exchanged."""

import functools
import inspect
import json
import keyword
import os
import typing
from collections.abc import Callable, Iterable, Mapping
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PydanticUserError, ValidationError, create_model
from pydantic_core import to_jsonable_python

from codeact import tracing
from codeact.errors import UsageError
from codeact.messages import Message, text_of, transformed
from codeact.runtime import sources
from codeact.runtime.blobs import Blobs, put_file
from codeact.runtime.cell import CellError
from codeact.runtime.manifest import FILE_MODE, PROGRAM_MODE, Entry, normalise
from codeact.runtime.tool_calls import ToolCall
from codeact.values import Value, explain

T = TypeVar("T")
Arguments = dict[str, JsonValue]
MAX_RESULT_BYTES = 8 << 20
#: While a tool runs: the paths that were in the workspace when the calling cell began, or were delivered to it
#: since.
CALLERS_FILES: ContextVar[Iterable[str]] = ContextVar("CALLERS_FILES", default=())
#: While a tool runs: whether the calling cell has to stop.
CALLER_MUST_STOP: ContextVar[Callable[[], bool]] = ContextVar("CALLER_MUST_STOP", default=lambda: False)
_TOOL_CONTEXT: ContextVar[Context | None] = ContextVar("TOOL_CONTEXT", default=None)


@dataclass(frozen=True)
class Delivery:
    """What a tool returns to put files into the workspace: its value, and each path's source on the host.

    `cleanup` is called once the files have been read.
    """

    value: JsonValue
    files: Mapping[str, Path]
    cleanup: Callable[[], object] = lambda: None


class Answer(Value):
    """The reply to a tool call: its value and files, or its error."""

    value: JsonValue = None
    error: CellError | None = None
    files: dict[str, Entry] = {}

    @classmethod
    def failure(cls, name: str, message: str) -> "Answer":
        """A reply that raises the exception `name` in the cell."""
        return cls(error=CellError(name=name, message=message[:4000].encode(errors="replace").decode()))


@dataclass(frozen=True)
class Tool:
    """A function on the host that cells can call.

    `always_asks` marks a tool that needs a person's approval for every call, whatever the policy says.

    `own_thread` says whether the tool runs on a separate thread. With `None`, it does unless it is called from
    the main thread.
    """

    name: str
    doc: str
    signature: inspect.Signature
    validate: Callable[[Arguments], dict[str, Any]]
    function: Callable[..., Any]
    schema: dict[str, Any]
    always_asks: bool = False
    own_thread: bool | None = None

    def describe(self) -> str:
        """The signature and the docstring, for a prompt."""
        return f"{self.name}{self.signature}" + (f": {' '.join(self.doc.split())}" if self.doc else "")

    def offer(self) -> dict[str, object]:
        """The description that is sent to a container: the tool's name, docstring and parameter names."""
        return {"name": self.name, "doc": self.doc, "parameters": list(self.signature.parameters)}

    def refusal(self, arguments: Arguments) -> Answer | None:
        """The error to return if the arguments are invalid, or `None` if they are valid."""
        try:
            self.validate(arguments)
        except ValidationError as error:
            # List only the parameters' names, because a default value may be a secret.
            names = ", ".join(self.signature.parameters)
            return Answer.failure("TypeError", f"{self.name}({names}): {explain(error)}")
        except Exception as error:
            return Answer.failure(type(error).__name__, text_of(error))
        return None

    def reason_to_ask(self, arguments: Arguments) -> str:
        """Why this call needs approval, or "" if it does not. Raises `CodeActError` if that cannot be determined."""
        return ""

    def briefing(self, question: str, fits: Callable[[str], bool]) -> tuple[str, list[str]]:
        """What the model should be told about the tool for this question, and any notes for the user."""
        return "", []

    @property
    def missing(self) -> list[str]:
        """The things that the tool needs but was not given."""
        return []

    def call(self, arguments: Arguments, blobs: Blobs) -> Answer:
        """Run the tool. Raises `CallGivenUp` if it is still running when its cell has to stop."""
        if refusal := self.refusal(arguments):
            return refusal
        call = ToolCall(CALLER_MUST_STOP.get())
        cell = tracing.current()
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": self.name}

        def work() -> Delivery | Answer:
            with tracing.span(f"execute_tool {self.name}", attributes, parent=cell) as span:
                span.content({"gen_ai.tool.call.arguments": arguments})
                result = self.function(**self.validate(arguments))
                if inspect.iscoroutine(result):
                    result = call.awaited(result)
                answer = result if isinstance(result, Delivery) else Answer(value=_plain(result))
                span.content({"gen_ai.tool.call.result": answer.value})
                return answer

        try:
            result = call.run(lambda: _in_tool_context(work), self.own_thread, _discard)
            return _deliver(result, blobs) if isinstance(result, Delivery) else result
        except Exception as error:
            return Answer.failure(type(error).__name__, text_of(error))


def tools_by_name(tools: Iterable[object]) -> dict[str, Tool]:
    """The given functions or LangChain tools as `Tool`s, by name."""
    box: dict[str, Tool] = {}
    for given in tools:
        tool = given if isinstance(given, Tool) else _wrap(given)
        if not tool.name.isidentifier() or keyword.iskeyword(tool.name):
            raise UsageError(
                Message("Cells call a tool by its name, and {name!r} is not a Python name.", name=tool.name)
            )
        if box.setdefault(tool.name, tool) is not tool:
            raise UsageError(Message("Two tools are named {name!r}. Rename one.", name=tool.name))
    return box


def call_tool(tools: Mapping[str, Tool], name: str, arguments: Arguments, blobs: Blobs) -> Answer:
    """Call the tool with this name. An unknown name is an error in the cell."""
    if name not in tools:
        return Answer.failure("NameError", f"there is no tool named {name[:100]!r}")
    return tools[name].call(arguments, blobs)


def _wrap(given: Any) -> Tool:
    try:
        if hasattr(given, "invoke") and hasattr(given, "tool_call_schema"):
            return _from_langchain(given)
        if callable(given):
            return _from_function(given)
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        reason = transformed(text_of(error), lambda text: text.partition("\n")[0])
        raise UsageError(Message("{given!r} cannot be a tool: {error}", given=given, error=reason)) from None
    raise UsageError(
        Message("A tool is a function or a LangChain tool, and {given!r} is neither.", given=given)
    )


def _from_function(function: Any) -> Tool:
    signature = inspect.signature(function, eval_str=True)
    parameters = list(signature.parameters.values())
    if any(p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters):
        raise TypeError(Message("each of its parameters must be one that can be passed by name"))
    # The fields are numbered, because a parameter may have a name that pydantic reserves.
    fields: dict[str, Any] = {
        f"p{number}": (
            Any if p.annotation is p.empty else p.annotation,
            Field(alias=p.name) if p.default is p.empty else Field(p.default, alias=p.name),
        )
        for number, p in enumerate(parameters)
    }
    model = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    def validate(arguments: Arguments) -> dict[str, Any]:
        valid = model.model_validate(arguments)
        return {p.name: getattr(valid, f"p{n}") for n, p in enumerate(parameters) if p.name in arguments}

    name = getattr(function, "__name__", None) or getattr(getattr(function, "func", None), "__name__", "")
    # A default may be a secret bound with functools.partial, and must stay on the host.
    if isinstance(function, functools.partial):
        return _from_function(_without(function, name, signature, function.keywords))
    asks = bool(getattr(function, "always_asks", False))
    doc, own_thread = inspect.getdoc(function) or "", getattr(function, "own_thread", None)
    return Tool(name, doc, signature, validate, function, _schema(model), asks, own_thread)


def _without(partial: Any, name: str, signature: inspect.Signature, bound: Iterable[str]) -> Any:
    def function(**arguments: Any) -> Any:
        return partial(**arguments)

    function.__name__, function.__doc__ = name, inspect.getdoc(partial.func)
    free = [parameter for parameter in signature.parameters.values() if parameter.name not in bound]
    function.__signature__ = signature.replace(parameters=free)  # type: ignore[attr-defined]
    vars(function)["always_asks"] = any(getattr(f, "always_asks", False) for f in (partial, partial.func))
    vars(function)["own_thread"] = getattr(partial, "own_thread", getattr(partial.func, "own_thread", None))
    return function


def _from_langchain(tool: Any) -> Tool:
    model = tool.tool_call_schema
    typed = isinstance(model, type) and issubclass(model, BaseModel)
    schema = _schema(model) if typed else dict(model)
    hints = typing.get_type_hints(model) if typed else {}
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=inspect.Parameter.empty if name in schema.get("required", ()) else field.get("default"),
            annotation=hints.get(name, inspect.Parameter.empty),
        )
        for name, field in schema.get("properties", {}).items()
    ]
    parameters.sort(key=lambda parameter: parameter.default is not parameter.empty)

    def validate(arguments: Arguments) -> dict[str, Any]:
        if typed:
            model.model_validate(arguments, extra="forbid")
        return arguments

    def function(**arguments: Any) -> Any:
        only_async = getattr(tool, "coroutine", None) and not getattr(tool, "func", None)
        return tool.ainvoke(arguments) if only_async else tool.invoke(arguments)

    name = tool.name.replace("-", "_")
    signature = inspect.Signature(parameters)
    own_thread = (getattr(tool, "metadata", None) or {}).get("own_thread")
    return Tool(name, tool.description, signature, validate, function, schema, own_thread=own_thread)


def keep_context_for_tools() -> None:
    """Capture the current context variables.

    Tools called later from this context see these values, not later ones.
    """
    _TOOL_CONTEXT.set(copy_context())


def _in_tool_context(work: Callable[[], T]) -> T:
    if (callers := _TOOL_CONTEXT.get()) is None:
        return work()
    context = callers.copy()
    context.run(CALLERS_FILES.set, CALLERS_FILES.get())
    context.run(CALLER_MUST_STOP.set, CALLER_MUST_STOP.get())
    return context.run(work)


def _discard(late: Delivery | Answer) -> None:
    if isinstance(late, Delivery):
        late.cleanup()


def _schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    for part in (schema, *schema.get("properties", {}).values()):
        part.pop("title", None)
    schema.pop("description", None)
    return schema


def _plain(result: object) -> JsonValue:
    def convert(value: Any) -> Any:
        if hasattr(value, "to_dict") and hasattr(value, "columns"):
            return value.to_dict("records")
        if hasattr(value, "tolist"):
            return value.tolist()
        raise TypeError(f"the tool returned {type(value).__name__}, which is not JSON")

    value: JsonValue = to_jsonable_python(result, fallback=convert, inf_nan_mode="constants")
    if len(json.dumps(value)) > MAX_RESULT_BYTES:
        raise ValueError(f"the tool returned more than {MAX_RESULT_BYTES >> 20} MB of JSON")
    return value


def _deliver(delivery: Delivery, blobs: Blobs) -> Answer:
    files = {}
    try:
        for path, source in delivery.files.items():
            with sources.reading(source) as file:
                mode = PROGRAM_MODE if os.access(source, os.X_OK) else FILE_MODE
                files[normalise(path)] = put_file(blobs, file).with_mode(mode)
    finally:
        delivery.cleanup()
    return Answer(value=_plain(delivery.value), files=files)
