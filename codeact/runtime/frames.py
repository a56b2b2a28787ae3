"""All that a guest may say. Anything else ends its container."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, JsonValue, StringConstraints, TypeAdapter

from codeact.runtime.manifest import Digest, Entry
from codeact.runtime.paths import is_normal

_Short = Annotated[str, StringConstraints(max_length=1000)]


def _normal(path: str) -> str:
    if not is_normal(path):
        raise ValueError("the path leaves the workspace")
    return path


def _bundle(data: dict[str, JsonValue]) -> dict[str, JsonValue]:
    """In a notebook, only JSON types hold anything but text."""
    return {mime: item for mime, item in data.items() if isinstance(item, str) or mime.endswith("json")}


class Stream(BaseModel):
    output_type: Literal["stream"]
    name: Literal["stdout", "stderr"]
    text: str


class Display(BaseModel):
    output_type: Literal["display_data"]
    data: Annotated[dict[str, JsonValue], AfterValidator(_bundle)]
    metadata: dict[str, JsonValue] = {}


class LastValue(Display):
    output_type: Literal["execute_result"]  # type: ignore[assignment]
    execution_count: Annotated[int, Field(ge=0)] | None = None


class Traceback(BaseModel):
    output_type: Literal["error"]
    ename: str
    evalue: str
    traceback: list[str]


class _Frame(BaseModel):
    turn: int


class OutputFrame(_Frame):
    kind: Literal["output"]
    output: Annotated[Stream | Display | LastValue | Traceback, Field(discriminator="output_type")]


class FilesFrame(_Frame):
    """Changes to the workspace since the last report. `None` means gone."""

    kind: Literal["files"]
    files: dict[Annotated[str, AfterValidator(_normal)], Entry | None]


class ChunkFrame(_Frame):
    kind: Literal["chunk"]


class FetchFrame(_Frame):
    kind: Literal["fetch"]
    digest: Digest


class CallFrame(_Frame):
    kind: Literal["call"]
    name: str
    arguments: dict[str, JsonValue]


class Done(_Frame):
    """`ended` says why the kernel was replaced; `problem` why the order could not be carried out."""

    kind: Literal["done"]
    value: JsonValue = None
    problem: _Short | None = None
    ended: Literal["killed", "crashed", "out_of_memory"] | None = None
    detail: _Short | None = None
    left_out: list[Annotated[str, StringConstraints(max_length=2000)]] = Field([], max_length=100)
    notes: list[Annotated[str, StringConstraints(max_length=2000)]] = Field([], max_length=10)


Frame = OutputFrame | FilesFrame | ChunkFrame | FetchFrame | CallFrame | Done
FRAME: TypeAdapter[Frame] = TypeAdapter(Annotated[Frame, Field(discriminator="kind")])
