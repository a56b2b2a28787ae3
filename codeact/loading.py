"""Tools given by name, as the command line gives them and as a stored session remembers them."""

import importlib
import os
import runpy
from collections.abc import Iterable
from pathlib import Path

from codeact.errors import UsageError
from codeact.gate.tool_journal import ASK_USER
from codeact.runtime.host_tools import Tool, toolbox

_BUILT_IN = ("install", "download")


def load_tools(given: Iterable[object]) -> tuple[dict[str, Tool], dict[str, str | None]]:
    """The tools by name, and for each the text that loads it again, if it was given as text."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise UsageError("`tools` is a list of functions or LangChain tools.")
    items = [_absolute(item) if isinstance(item, str) else _named(item) for item in given]
    tools = toolbox(_load(item) if isinstance(item, str) else item for item in items)
    if ASK_USER.name in tools:
        raise UsageError(f"{ASK_USER.name!r} is built in. Give your tool another name.")
    return tools, {
        name: item if isinstance(item, str) else None for name, item in zip(tools, items, strict=False)
    }


def _named(tool: object) -> object:
    """A built-in tool goes by its name, so that any process can load it again."""
    name = getattr(tool, "__qualname__", None)
    return name if name in _BUILT_IN and tool is _load(name) else tool


def _absolute(spec: str) -> str:
    place, _, name = spec.rpartition(":")
    return f"{os.path.abspath(os.path.expanduser(place))}:{name}" if place.endswith(".py") else spec


def _load(spec: str) -> object:
    place, _, name = f"codeact.tools:{spec}".rpartition(":") if spec in _BUILT_IN else spec.rpartition(":")
    if not place:
        raise UsageError(
            f"A tool is {', '.join(_BUILT_IN)}, FILE.py:FUNCTION or MODULE:FUNCTION, not {spec!r}."
        )
    if place.endswith(".py") and not Path(place).is_file():
        raise UsageError(f"Cannot load the tool {name}: there is no file {place}.")
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except Exception as error:
        raise UsageError(f"Cannot load the tool {spec}: {type(error).__name__}: {error}") from None
    if name not in names:
        raise UsageError(f"Cannot load the tool {spec}: {place} has no {name!r}.")
    return names[name]
