"""The proxies through which cells call host tools. They are builtins, so they survive `%reset`."""

import builtins
import importlib
import json
import sys
from collections.abc import Callable
from typing import Any

from sandbox import frames, link
from sandbox.frames import Frame


class Tool:
    """A function in the sandbox that sends its arguments to a host tool and returns the answer."""

    # This default is for tools in stored sessions that were pickled without the attribute.
    _gives_table = False

    def __init__(self, name: str, doc: str, parameters: list[str], gives_table: bool = False) -> None:
        self.__name__, self.__doc__, self._parameters = name, doc, parameters
        self._gives_table = gives_table

    def __repr__(self) -> str:
        return f"<tool {self.__name__}({', '.join(self._parameters)})>"

    def __call__(self, /, *values: object, **named: object) -> Any:
        positional = dict(zip(self._parameters, values, strict=False))
        if len(values) > len(self._parameters) or positional.keys() & named.keys():
            raise TypeError(f"{self.__name__}() takes the arguments ({', '.join(self._parameters)})")
        arguments = json.loads(json.dumps({**positional, **named}, default=_plain))
        try:
            frames.check_shape(arguments)
        except ValueError as error:
            raise ValueError(f"{self.__name__}() cannot take that argument: {error}") from None
        answer, _ = link.request("call", name=self.__name__, arguments=arguments)
        # The tool may have installed packages.
        importlib.invalidate_caches()
        if "error" in answer:
            raise _exception(answer["error"]["name"])(answer["error"]["message"])
        if self._gives_table:
            from sandbox.kernel.query_results import read_result

            return read_result(**answer["value"])
        return answer["value"]


def install(offered: list[Frame]) -> None:
    """Make the offered host tools callable from cells."""
    # Imported here, since jobs use `Tool` without IPython.
    from IPython.core.getipython import get_ipython

    for tool in offered:
        if tool["name"] in vars(builtins):
            # The tool has the name of a builtin. Libraries need the real builtin, so only cells get the tool.
            shell: Any = get_ipython()
            shell.push({tool["name"]: Tool(**tool)}, interactive=False)
        else:
            setattr(builtins, tool["name"], Tool(**tool))


def _plain(value: Any) -> object:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, set | frozenset | range):
        return list(value)
    if hasattr(value, "__fspath__") or type(value).__name__ == "Decimal":
        return str(value)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame):
        return value.to_dict("records")
    raise TypeError(f"a tool takes JSON values, and {type(value).__name__} is not one")


def _exception(name: str) -> Callable[[str], BaseException]:
    """The builtin exception of that name, so that `except ValueError` works, or else a new class."""
    known = getattr(builtins, name, None)
    if isinstance(known, type) and issubclass(known, BaseException) and not name.startswith("Unicode"):
        return known
    return type(name, (RuntimeError,), {})
