"""A session's configuration. It is stored with the session, so it never holds keys or passwords."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self
from urllib.parse import unquote_to_bytes

from pydantic import BeforeValidator, ConfigDict, Field, PlainSerializer, create_model

from codeact.credentials import without_credentials
from codeact.gate.policy import Policy
from codeact.models.usage import Budget
from codeact.options import AGENT_OPTIONS, StoredOptions, declared, merge, part_fields
from codeact.runtime.backends.limits import Limits
from codeact.settings import Settings
from codeact.values import Options

#: Stored in place of a model that was given as an object. Only the program that made the object can give it again.
OWN_MODEL = "<object>"
#: The prefix in `SessionConfig.tools` of a tool that comes from an MCP server. The servers' file follows it.
MCP_FILE = "MCP servers in "


def tool_files(specs: Iterable[str | None]) -> Iterator[str]:
    """The files that tools are loaded from. `specs` are as in `SessionConfig.tools`."""
    for spec in filter(None, specs):
        place = spec.rpartition(":")[0]
        if spec.startswith(MCP_FILE):
            yield spec.removeprefix(MCP_FILE)
        elif file := place if place.endswith(".py") else getattr(sys.modules.get(place), "__file__", None):
            yield file


def _write_path(path: Path) -> str:
    return str(path) if str(path).isprintable() else path.absolute().as_uri()


def _read_path(given: object) -> object:
    is_uri = isinstance(given, str) and given.startswith("file://")
    return Path(os.fsdecode(unquote_to_bytes(str(given).removeprefix("file://")))) if is_uri else given


#: JSON cannot hold a path that is not UTF-8, so that is stored as a URI.
StoredPath = Annotated[Path, BeforeValidator(_read_path), PlainSerializer(_write_path, when_used="json")]


if TYPE_CHECKING:

    class _Declared(StoredOptions, Options): ...

else:
    _Declared = create_model(
        "Declared",
        __base__=Options,
        **{
            name: (option.type, Field(option.default, **option.field))
            for name, option in declared(StoredOptions).items()
        },
    )


class SessionConfig(_Declared):
    """A session's configuration: the fields of `StoredOptions`, and those below."""

    # Errors name the class to which users give these options.
    model_config = ConfigDict(title="Agent")

    policy: Policy = Policy()
    budget: Budget = Budget()
    limits: Limits = Limits()
    #: For each tool's name, the text that loads the tool again, or `None` if it was given as an object.
    tools: dict[str, str | None] = {}
    #: For each database's name, its URL, or `None` if the URL could hold a password.
    databases: dict[str, str | None] = {}
    folder: StoredPath | None = None
    mounts: dict[str, Path] = {}

    @classmethod
    def from_layers(cls, *layers: Mapping[str, Any]) -> Self:
        """The configuration that layers of options give, of which the last has the highest precedence.

        An option such as `memory` changes one field of its part, in this case of `limits`.
        """
        options = merge(*layers)
        config = cls(**{name: value for name, value in options.items() if name in cls.model_fields})
        parts = {part: getattr(config, part) for part in ("policy", "budget", "limits")}
        return config.model_copy(
            update={part: type(old)(**dict(old) | part_fields(part, options)) for part, old in parts.items()}
        )


def config_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that `SessionConfig.from_layers` takes, with the credentials removed from `base_url`.

    Tools and databases are left out, because `Agent` has to load and check them first.
    """
    kept = {
        name: value
        for name, value in options.items()
        if name not in ("tools", "databases")
        and (name in SessionConfig.model_fields or (name in AGENT_OPTIONS and AGENT_OPTIONS[name].part))
    }
    if url := kept.pop("base_url", None):
        kept["base_url"] = without_credentials(url)
    return kept


def default_config(settings: Settings) -> SessionConfig:
    """The configuration that the settings give, without their tools and databases."""
    return SessionConfig.from_layers(config_options(settings.agent_options()))
