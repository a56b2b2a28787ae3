"""How a session is set up. This is stored with it; keys never are."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import unquote_to_bytes

from pydantic import BeforeValidator, Field, PlainSerializer

from codeact.gate.policy import Policy
from codeact.models.usage import Budget
from codeact.runtime.backends.limits import Limits
from codeact.values import Options

Mode = Literal["codeact", "react", "plan", "replan", "reflect", "auto"]

#: Stands for a model that was given as an object, which only the program that made it can give again.
OWN_MODEL = "<object>"
MAX_ATTEMPTS = 10
#: What stands before the path of a configuration file, where a tool comes from an MCP server.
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


class SessionConfig(Options):
    """Models are named as `Agent` takes them. `tools` maps each name to how it is loaded, if it can be."""

    model: str
    critic: bool | str = True
    planner: str | None = None
    second_model: str | None = None
    attempts: int = Field(1, ge=1, le=MAX_ATTEMPTS, strict=True)
    base_url: str | None = None
    temperature: float | None = None
    context: int | None = None
    thinking: bool | None = None
    instructions: str = ""
    mode: Mode = "codeact"
    policy: Policy = Policy()
    budget: Budget = Budget()
    limits: Limits = Limits()
    image: str | None = None
    tools: dict[str, str | None] = {}
    #: A URL that could hold a password is not stored.
    databases: dict[str, str | None] = {}
    folder: StoredPath | None = None
    mounts: dict[str, Path] = {}
    approve_plan: bool = False
    run_all_steps: bool = False
    reflect_steps: bool = False
    verify: bool = False
    rounds: int = Field(3, ge=1)
    criteria: str | tuple[str, ...] | None = None
