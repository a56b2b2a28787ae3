"""The tools of ReAct and the plan modes. Each call becomes a cell, so it goes through the gate."""

import posixpath
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from codeact.errors import FileError, UsageError
from codeact.gate.tool_journal import ASK_USER
from codeact.models.parsing.tool_calls import ToolCall
from codeact.models.parsing.wrapped_code import as_run_python
from codeact.modes.context import TaskContext
from codeact.modes.tasks.tool_cells import calling, listing, reading, writing
from codeact.runtime.host_tools import Tool, tools_by_name
from codeact.runtime.manifest import is_internal, normalise
from codeact.runtime.sandbox import check_code
from codeact.text import listed

_ROOT = "/workspace"
_MAX_PAGE = 20_000


class ToolCell(NamedTuple):
    """The cell that makes a tool call.

    `protects` lists files that it may change only with approval. `tokens` overrides the room for its output.
    """

    code: str
    protects: tuple[str, ...] = ()
    tokens: int | None = None


class Toolset:
    """The tools that a task's model can call. A caller's tool replaces a built-in one of the same name."""

    def __init__(self, context: TaskContext, file_tools: bool = True) -> None:
        self._context = context
        for_files: list[object] = [self.read_file, self.write_file, self.directory_list] if file_tools else []
        self._built_in = tools_by_name([self.run_python, *for_files])
        own = {tool.name: tool for tool in context.own_tools}
        self.tools: dict[str, Tool] = own | {n: tool for n, tool in self._built_in.items() if n not in own}
        if context.setup.policy.ask != "never":
            self.tools[ASK_USER.name] = ASK_USER

    def schemas(self) -> list[dict[str, Any]]:
        """The tools as JSON schemas, for a model with native tool calling."""
        return [
            {
                "type": "function",
                "function": {"name": name, "description": tool.doc, "parameters": tool.schema},
            }
            for name, tool in self.tools.items()
        ]

    def described(self, without: Tool | None = None) -> str:
        """The tools as text, for a prompt."""
        return "\n".join(
            f"{name}({', '.join(tool.signature.parameters)}): {tool.doc}"
            if tool is self._built_in.get(name) or tool is ASK_USER
            else tool.describe()
            for name, tool in self.tools.items()
            if tool is not without
        )

    def parameters(self) -> dict[str, list[str]]:
        return {name: list(tool.signature.parameters) for name, tool in self.tools.items()}

    def cell_for(self, call: ToolCall) -> ToolCell:
        """The cell that makes a call. An invalid call raises `UsageError` or `FileError`, worded for the model."""
        call = call if call.name in self.tools else as_run_python(call)
        tool = self.tools.get(call.name)
        if call.problem and (tool or not call.name):
            raise UsageError(call.problem)
        if tool is None:
            raise UsageError(f"There is no tool {call.name[:80]!r}. The tools are: {', '.join(self.tools)}.")
        if (refusal := tool.refusal(call.args)) and refusal.error:
            raise UsageError(f"Wrong arguments for {refusal.error.message}")
        built_in = tool is self._built_in.get(call.name)
        cell: ToolCell = (
            tool.function(**tool.validate(call.args)) if built_in else ToolCell(calling(call.name, call.args))
        )
        check_code(cell.code)
        return cell

    # The model reads the docstrings of the next four methods.

    def run_python(self, code: str) -> ToolCell:
        """Run Python and see what it prints. Variables persist."""
        return ToolCell(code)

    def read_file(self, path: str, offset: Annotated[int, Field(ge=0)] = 0) -> ToolCell:
        """Read a text file."""
        # No byte takes more than one token, so a page is never cut in the middle.
        size = min(self._context.models.model.window // 4, _MAX_PAGE)
        return ToolCell(reading(self._readable(path), offset, size), tokens=size + 100)

    def write_file(self, path: str, content: str) -> ToolCell:
        """Write a text file."""
        try:
            path = normalise(path)
        except FileError:
            # A small model copies whatever example it is given.
            name = posixpath.basename(path)[:200].strip(".") or "result.txt"
            raise FileError(f"That is not a path inside the workspace. Use the path {name!r}.") from None
        exists = path in self._context.workspace.listing.files
        return ToolCell(writing(self._from_kernel(path), content), (path,) if exists else ())

    def directory_list(self, path: str = ".") -> ToolCell:
        """List a folder."""
        return ToolCell(listing(self._readable(path or ".")))

    def _readable(self, path: str) -> str:
        mounted = posixpath.normpath(path)
        if f"{mounted}/".startswith("/data/"):
            return mounted
        files = self._context.workspace.listing.files
        with suppress(FileError):
            if (found := normalise(path, allow_root=True)) == "." or found in files:
                return self._from_kernel(found)
        known = listed([name for name in files if not is_internal(name)]) or "nothing"
        raise FileError(f"There is no {path[:200]!r}. The workspace holds {known}.")

    def _from_kernel(self, path: str) -> str:
        """A workspace path as the kernel needs it, since an earlier cell may have changed directory."""
        at_root = self._context.workspace.state.namespace.directory in ("", _ROOT)
        return path if at_root else posixpath.join(_ROOT, path)
