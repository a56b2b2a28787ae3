"""Reads the `mcpServers` format that MCP clients share."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError, model_validator

from codeact.errors import UsageError
from codeact.values import explain


class ServerConfig(BaseModel):
    """How one server is started or reached. Keys that only other clients know are ignored."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] | None = Field(None, repr=False)
    cwd: Path | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "baseUrl"), repr=False)
    headers: dict[str, str] = Field({}, repr=False)
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))
    disabled: bool = False
    #: The tools that run without asking, or `True` for all.
    auto_approve: bool | list[str] = Field(False, validation_alias=AliasChoices("autoApprove", "alwaysAllow"))

    @model_validator(mode="after")
    def _one_way_there(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError("`url` starts with http:// or https://")
        return self

    def asks(self, tool: str) -> bool:
        """Whether calls of this tool need a person. What the server says of its tools plays no part."""
        return tool not in self.auto_approve if isinstance(self.auto_approve, list) else not self.auto_approve


def read_servers(given: Mapping[str, Any] | str | os.PathLike[str]) -> dict[str, ServerConfig]:
    """The servers that are not disabled, by name, from a mapping or a JSON file, with or without `mcpServers`."""
    found: object = given
    if isinstance(given, str | os.PathLike):
        try:
            found = json.loads(Path(given).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise UsageError(f"Cannot read the MCP servers in {os.fspath(given)}: {reason}.") from None
    if isinstance(found, Mapping):
        found = found.get("mcpServers", found)
    try:
        servers = TypeAdapter(dict[str, ServerConfig]).validate_python(found)
    except ValidationError as error:
        raise UsageError(f"The MCP servers are wrong: {explain(error)}.") from None
    return {name: server for name, server in servers.items() if not server.disabled}
