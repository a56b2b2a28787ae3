"""Reads the keys that MCP clients use to disable servers and tools. Each client has its own names for them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from pydantic import TypeAdapter, ValidationError

from codeact.errors import UsageError
from codeact.messages import Message

# Keys are compared in lower case and without _ or -. A dot stands for a nested object.
_SERVER_OFF = {"disabled", "isdisabled"}
_SERVER_ON = {"enabled", "enable", "isenabled", "active", "isactive"}
_ONLY_TOOLS = {"includetools", "enabledtools", "allowedtools", "allowtools", "tools", "tools.include"}
_NOT_TOOLS = {"disabledtools", "excludetools", "excludedtools", "disallowedtools", "tools.exclude"}
_ALWAYS_ASK = {"disabledautoapprovetools"}
# These keys appear next to `mcpServers` in the settings of Gemini CLI, Qwen Code and Claude Code.
_ONLY_SERVERS = {"mcp.allowed", "allowmcpservers"}
_NOT_SERVERS = {"mcp.excluded", "excludemcpservers", "disabledmcpservers", "disabledmcpjsonservers"}
_NOT_TOOLS_ANYWHERE = _NOT_TOOLS | {"permissions.deny"}
_NESTED = {"tools", "mcp", "permissions"}
# The keys in a server's entry that `ServerConfig` reads, or that are known not to restrict anything.
_UNRESTRICTING = re.compile(
    r"command|args|env|cwd|(server|base|http|registry|provider|logo)?url|headers|type|transport(type)?"
    r"|autoapprove|alwaysallow|trust|istrusted|.*timeout.*|longrunning|watchpaths|tools\.(resources|prompts)"
    r"|id|name|title|description|icon|tags|version|provider|source|installsource|(installed|trusted)at"
    r"|\$schema|//.*|comments?|notes?"
)
# A client's settings file has many unrelated keys, so an unknown key counts only if it looks like a restriction.
_SOUNDS_RESTRICTING = re.compile(
    r"tools$|(?=.*(mcp|server|tool|permission)).*(disab|enabled|exclu|inclu|den[yi]|block|allowed|only|\.ask)"
)


@dataclass
class Restrictions:
    """The restrictions on one server. Tools are named by patterns, such as `delete_*`."""

    server: str = ""
    is_off: bool = False
    #: A tool must match each of these lists.
    only: list[list[str]] = field(default_factory=list)
    excluded: list[str] = field(default_factory=list)
    always_ask: list[str] = field(default_factory=list)
    #: The keys that were not understood. Any of them may have been meant to forbid something.
    unknown: list[str] = field(default_factory=list)

    def offers(self, tool: str) -> bool:
        # Gemini CLI allows arguments in parentheses after a tool's name.
        listed = all(any(fnmatchcase(tool, p.partition("(")[0]) for p in names) for names in self.only)
        return listed and not self._matches(self.excluded, tool)

    def forces_asking(self, tool: str) -> bool:
        return bool(self.unknown) or self._matches(self.always_ask, tool)

    def _matches(self, patterns: list[str], tool: str) -> bool:
        """Whether any pattern matches the tool's name, its name prefixed with the server's, or the whole server."""
        server = self.server
        names = [tool, f"{server}_{tool}", f"mcp_{server}_{tool}", f"mcp_{server}"]
        return any(
            fnmatchcase(name, p) or fnmatchcase(_normalised(name), _normalised(p))
            for p in patterns
            for name in names
        )


def read_restrictions(server: str, entry: Mapping[str, Any], settings: Mapping[str, Any]) -> Restrictions:
    """The restrictions in a server's own entry, and in the `settings` next to `mcpServers`."""
    found = Restrictions(server)
    for key, written, value in _keys(entry):
        where = f"{server}.{written}"
        if key in _SERVER_OFF | _SERVER_ON:
            found.is_off |= _boolean(where, value) == (key in _SERVER_OFF)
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
            is_listed = any(
                fnmatchcase(_normalised(server), _normalised(p)) for p in _listed_names(written, value)
            )
            found.is_off |= is_listed == (key in _NOT_SERVERS)
        elif key in _NOT_TOOLS_ANYWHERE:
            found.excluded += _listed_names(written, value)
        elif _SOUNDS_RESTRICTING.match(key) and value != []:
            found.unknown.append(written)
    return found


def _keys(entry: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield the normalised key, the key as it was written, and the value, for each key that has a value."""
    for written, value in entry.items():
        key = re.sub(r"[_-]", "", str(written).lower())
        if key in _NESTED and isinstance(value, Mapping):
            yield from ((f"{key}.{k}", f"{written}.{w}", inner) for k, w, inner in _keys(value))
        elif value is not None:
            yield key, written, value


def _boolean(where: str, value: object) -> bool:
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise UsageError(
            Message("In the configuration of the MCP servers, {where} must be true or false.", where=where)
        ) from None


def _listed_names(where: str, value: object) -> list[str]:
    if isinstance(value, str):
        return value.replace(",", " ").split()
    if isinstance(value, list | tuple | set) and all(isinstance(name, str) for name in value):
        return list(value)
    raise UsageError(
        Message("In the configuration of the MCP servers, {where} must be a list of names.", where=where)
    )


def _normalised(name: str) -> str:
    """Normalise a name, since clients join the server's name to the tool's in different ways, and cells use _ for -."""
    return re.sub(r"[-_./:\s]+", "_", name.partition("(")[0].strip().lstrip("@").lower())
