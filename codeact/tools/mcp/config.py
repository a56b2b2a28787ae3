"""Reads the `mcpServers` format that MCP clients share."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError, model_validator

from codeact.credentials import Address, redact
from codeact.errors import UsageError, os_reason
from codeact.language import warn
from codeact.messages import Message
from codeact.tools.mcp.restrictions import Restrictions, read_restrictions
from codeact.values import explain

_SECRET_NAME = re.compile("key|token|secret|pass|auth|credential", re.IGNORECASE)


class ServerConfig(BaseModel):
    """How one server is started or reached."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] | None = Field(None, repr=False)
    cwd: Path | None = None
    url: str | None = Field(
        None, validation_alias=AliasChoices("url", "serverUrl", "baseUrl", "httpUrl"), repr=False
    )
    headers: dict[str, str] = Field({}, repr=False)
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))
    restrictions: Restrictions = Restrictions()
    #: The tools that run without asking, or `True` for all.
    auto_approve: bool | list[str] = Field(False, validation_alias=AliasChoices("autoApprove", "alwaysAllow"))

    @model_validator(mode="after")
    def _check_connection(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError(Message("give either `command` or `url`"))
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError(Message("`url` must start with http:// or https://"))
        # Check this here, because the HTTP library's error would quote the value, which may be a key.
        if wrong := [name for name, value in self.headers.items() if not value.strip().isprintable()]:
            raise ValueError(
                Message("the header {name} holds a line break or another control character", name=wrong[0])
            )
        self.headers = {name: value.strip() for name, value in self.headers.items()}
        return self

    def redact(self, text: str) -> str:
        """Remove the URL, and anything else that may be a key, from a message of the server or its client."""
        headers = [word for value in self.headers.values() for word in (value, value.rpartition(" ")[2])]
        keys = [value for name, value in (self.env or {}).items() if _SECRET_NAME.search(name)]
        text = text.replace(self.url, "its URL") if self.url else text
        return redact(text, [*headers, *keys, *Address.parse(self.url or "").secrets])

    def asks(self, tool: str) -> bool:
        """Whether calls of this tool need approval. The server's own hints about its tools are ignored."""
        if self.restrictions.forces_asking(tool):
            return True
        return tool not in self.auto_approve if isinstance(self.auto_approve, list) else not self.auto_approve


#: Servers by name. A disabled server is None.
Servers = dict[str, ServerConfig | None]


def read_servers(given: Mapping[str, Any] | str | os.PathLike[str]) -> Servers:
    """Read the servers from a mapping or a JSON file. They may be at the top level or under `mcpServers`."""
    found: object = given
    if isinstance(given, str | os.PathLike):
        try:
            found = json.loads(Path(given).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(
                Message(
                    "Cannot read the MCP servers in {path}: {reason}.",
                    path=os.fspath(given),
                    reason=os_reason(error),
                )
            ) from None
    settings: Mapping[str, Any] = {}
    if isinstance(found, Mapping) and "mcpServers" in found:
        settings, found = found, found["mcpServers"]
    try:
        entries = TypeAdapter(dict[str, dict[str, Any]]).validate_python(found)
        limits = {name: read_restrictions(name, entry, settings) for name, entry in entries.items()}
        servers = TypeAdapter(Servers).validate_python(
            {
                name: None if limits[name].is_off else entries[name] | {"restrictions": limits[name]}
                for name in entries
            }
        )
    except ValidationError as error:
        raise UsageError(
            Message("The configuration of the MCP servers is not valid: {error}.", error=explain(error))
        ) from None
    for name, server in servers.items():
        if server and (unknown := ", ".join(server.restrictions.unknown)):
            warn(
                Message(
                    "The MCP server {name} has settings that codeact does not know: {unknown}. They may be "
                    "restrictions, so each of its tools asks first. Remove them, or use disabledTools.",
                    name=name,
                    unknown=unknown,
                ),
                stacklevel=3,
            )
    return servers
