"""Reads the keys with which MCP clients switch servers and tools off. Each client spells them its own way."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pydantic import TypeAdapter, ValidationError

from codeact.errors import UsageError
from codeact.messages import Message

# Keys are compared in lower case and without _ or -. A dot leads into a nested object.
_SERVER_OFF = {"disabled", "isdisabled"}
_SERVER_ON = {"enabled", "enable", "isenabled", "active", "isactive"}
_ONLY_TOOLS = {"includetools", "enabledtools", "allowedtools", "allowtools", "tools", "tools.include"}
_NOT_TOOLS = {"disabledtools", "excludetools", "excludedtools", "disallowedtools", "tools.exclude"}
_ALWAYS_ASK = {"disabledautoapprovetools"}
# These stand beside `mcpServers`, in the settings of Gemini CLI, Qwen Code and Claude Code.
_ONLY_SERVERS = {"mcp.allowed", "allowmcpservers"}
_NOT_SERVERS = {"mcp.excluded", "excludemcpservers", "disabledmcpservers", "disabledmcpjsonservers"}
_NOT_TOOLS_ANYWHERE = _NOT_TOOLS | {"permissions.deny"}
_NESTED = {"tools", "mcp", "permissions"}
# The keys of a server that `ServerConfig` reads, and those that are known to forbid nothing.
_UNRESTRICTING = re.compile(
    r"command|args|env|cwd|(server|base|http|registry|provider|logo)?url|headers|type|transport(type)?"
    r"|autoapprove|alwaysallow|trust|istrusted|.*timeout.*|longrunning|watchpaths|tools\.(resources|prompts)"
    r"|id|name|title|description|icon|tags|version|provider|source|installsource|(installed|trusted)at"
    r"|\$schema|//.*|comments?|notes?"
)
# A client's whole settings file has many keys that have nothing to do with its servers.
_SOUNDS_RESTRICTING = re.compile(
    r"tools$|(?=.*(mcp|server|tool|permission)).*(disab|enabled|exclu|inclu|den[yi]|block|allowed|only|\.ask)"
)


@dataclass
class Restrictions:
    """What a configuration forbids of one server. Tools are named by patterns, as in `delete_*`."""

    server: str = ""
    is_off: bool = False
    #: A tool must match each of these lists.
    only: list[list[str]] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    always_ask: list[str] = field(default_factory=list)
    #: The keys that were not understood. Any of them may have been meant to forbid something.
    unknown: list[str] = field(default_factory=list)

    def offers(self, tool: str) -> bool:
        # Gemini CLI lets arguments follow a name.
        listed = all(any(fnmatchcase(tool, p.partition("(")[0]) for p in names) for names in self.only)
        return listed and not self._names(self.excluded, tool)

    def forces_asking(self, tool: str) -> bool:
        return bool(self.unknown) or self._names(self.always_ask, tool)

    def _names(self, patterns: list[str], tool: str) -> bool:
        """Whether a pattern means this tool: by itself, after its server's name, or as the whole server."""
        server = self.server
        names = [tool, f"{server}_{tool}", f"mcp_{server}_{tool}", f"mcp_{server}"]
        return any(
            fnmatchcase(name, p) or fnmatchcase(_loosely(name), _loosely(p))
            for p in patterns
            for name in names
        )


def read_restrictions(server: str, entry: Mapping[str, Any], settings: Mapping[str, Any]) -> Restrictions:
    """The restrictions in a server's own entry, and in the `settings` that stand beside `mcpServers`."""
    found = Restrictions(server)
    for key, written, value in _keys(entry):
        where = f"{server}.{written}"
        if key in _SERVER_OFF | _SERVER_ON:
            found.is_off |= _switch(where, value) == (key in _SERVER_OFF)
        elif key in _ONLY_TOOLS:
            found.only.append(_listed_names(where, value))
        elif key in _NOT_TOOLS:
            found.excluded += _listed_names(where, value)
        elif key in _ALWAYS_ASK:
            found.always_ask += _listed_names(where, value)
        elif not _UNRESTRICTING.fullmatch(key):
            found.unknown.append(written)
    for key, written, value in _keys(settings):
        if key in _ONLY_SERVERS | _NOT_SERVERS:
            is_listed = any(fnmatchcase(_loosely(server), _loosely(p)) for p in _listed_names(written, value))
            found.is_off |= is_listed == (key in _NOT_SERVERS)
        elif key in _NOT_TOOLS_ANYWHERE:
            found.excluded += _listed_names(written, value)
        elif _SOUNDS_RESTRICTING.match(key) and value != []:
            found.unknown.append(written)
    return found


def _keys(entry: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Each key that has a value: as it is compared, as it was written, and the value."""
    for written, value in entry.items():
        key = re.sub(r"[_-]", "", str(written).lower())
        if key in _NESTED and isinstance(value, Mapping):
            yield from ((f"{key}.{k}", f"{written}.{w}", inner) for k, w, inner in _keys(value))
        elif value is not None:
            yield key, written, value


def _switch(where: str, value: object) -> bool:
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise UsageError(
            Message("The MCP servers are wrong: {where} is true or false.", where=where)
        ) from None


def _listed_names(where: str, value: object) -> list[str]:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    if isinstance(value, list | tuple | set) and all(isinstance(name, str) for name in value):
        return list(value)
    raise UsageError(Message("The MCP servers are wrong: {where} is a list of names.", where=where))


def _loosely(name: str) -> str:
    """Clients join a server's name to its tool's in different ways, and cells write - as _."""
    return re.sub(r"[-_./:\s]+", "_", name.partition("(")[0].strip().lstrip("@").lower())
