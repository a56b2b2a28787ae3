"""Loads the host tools that an agent is given, and those that a stored session names."""

import importlib
import os
import runpy
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from codeact.errors import UsageError, needs_extra
from codeact.gate.tool_journal import ASK_USER
from codeact.messages import Message
from codeact.modes.tasks.config import MCP_FILE
from codeact.runtime.host_tools import Tool, tools_by_name
from codeact.tools.mcp.config import Servers, read_servers

_BUILT_IN = ("install", "download")


def load_tools(given: Iterable[object]) -> tuple[dict[str, Tool], dict[str, str | None]]:
    """The tools by name, and for each the text that loads it again, if it was given as text."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise UsageError(Message("`tools` is a list of functions or LangChain tools."))
    items = [_absolute(item) if isinstance(item, str) else _named(item) for item in given]
    tools = tools_by_name(_load(item) if isinstance(item, str) else item for item in items)
    if ASK_USER.name in tools:
        raise UsageError(Message("{name!r} is built in. Give your tool another name.", name=ASK_USER.name))
    return tools, {
        name: item if isinstance(item, str) else None for name, item in zip(tools, items, strict=False)
    }


def stored_tools(
    specs: Mapping[str, str | None], given: Collection[str], given_servers: Collection[str]
) -> dict[str, Tool]:
    """Load the tools of a stored session that were not given as objects, as far as that is possible.

    An MCP server that was given replaces the stored server of the same name, including which tools are switched off.
    """
    wanted = {name: spec for name, spec in specs.items() if spec and name not in given}
    files = {spec for spec in wanted.values() if spec.startswith(MCP_FILE)}
    tools, _ = load_tools(spec for spec in wanted.values() if spec not in files)
    for file in files:
        others = [name for name, spec in specs.items() if spec != file]
        servers = read_servers(file.removeprefix(MCP_FILE))
        found = mcp_tools(servers | dict.fromkeys(given_servers), others, wanted)
        tools |= {name: tool for name, tool in found.items() if wanted.get(name) == file}
    return tools


def mcp_tools(servers: Servers, taken: Collection[str], known: Collection[str] = ()) -> dict[str, Tool]:
    """Connect to the servers, and return their tools by name."""
    if not any(servers.values()):
        return {}
    with needs_extra("mcp", "`mcp_servers`"):
        from codeact.tools.mcp.server_tools import tools_of
    return tools_of(servers, taken, known)


def _named(tool: object) -> object:
    """Replace a built-in tool with its name, so that any process can load it again."""
    name = getattr(tool, "__qualname__", None)
    return name if name in _BUILT_IN and tool is _load(name) else tool


def _absolute(spec: str) -> str:
    place, _, name = spec.rpartition(":")
    return f"{os.path.abspath(os.path.expanduser(place))}:{name}" if place.endswith(".py") else spec


def _load(spec: str) -> object:
    place, _, name = f"codeact.tools:{spec}".rpartition(":") if spec in _BUILT_IN else spec.rpartition(":")
    if not place:
        raise UsageError(
            Message(
                "A tool is {built_in}, FILE.py:FUNCTION or MODULE:FUNCTION, not {spec!r}.",
                built_in=", ".join(_BUILT_IN),
                spec=spec,
            )
        )
    if place.endswith(".py") and not Path(place).is_file():
        raise UsageError(
            Message("Cannot load the tool {name}: there is no file {place}.", name=name, place=place)
        )
    try:
        names = runpy.run_path(place) if place.endswith(".py") else vars(importlib.import_module(place))
    except Exception as error:
        raise UsageError(
            Message(
                "Cannot load the tool {spec}: {kind}: {error}",
                spec=spec,
                kind=type(error).__name__,
                error=error,
            )
        ) from None
    if name not in names:
        raise UsageError(
            Message(
                "Cannot load the tool {spec}: {place} has no {name!r}.", spec=spec, place=place, name=name
            )
        )
    return names[name]
