"""A task as it is stored, how it ended, and the `Result` that the caller gets."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, GetCoreSchemaHandler, SerializeAsAny
from pydantic_core import core_schema

from codeact import display
from codeact.gate.requests import Request
from codeact.language import translate
from codeact.messages import Message, Text
from codeact.models.usage import Spent, Usage
from codeact.modes.tasks.config import Mode
from codeact.outputs.task_files import Saved, save_files
from codeact.runtime.blobs import Blobs, ScratchBlobs, content
from codeact.runtime.cell import Cell, cell_html
from codeact.runtime.manifest import Entry
from codeact.text import listed
from codeact.values import Value


class Files(Mapping[str, bytes]):
    """Paths to their bytes, read from the store when asked for. In JSON, paths to their sizes."""

    def __init__(self, entries: Mapping[str, Entry] | None = None, blobs: Blobs | None = None) -> None:
        self.entries, self.blobs = dict(entries or {}), ScratchBlobs() if blobs is None else blobs

    def __getitem__(self, path: str) -> bytes:
        return b"".join(content(self.blobs, self.entries[path]))

    def __contains__(self, path: object) -> bool:
        return path in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return f"Files({list(self.entries)})"

    def __deepcopy__(self, memo: object) -> "Files":
        return self

    def sizes(self) -> dict[str, int]:
        """Each path, to its size in bytes."""
        return {path: entry.size for path, entry in self.entries.items()}

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        sizes = core_schema.dict_schema(core_schema.str_schema(), core_schema.int_schema())
        return core_schema.json_or_python_schema(
            json_schema=core_schema.no_info_after_validator_function(lambda _: cls(), sizes),
            python_schema=core_schema.is_instance_schema(cls),
            serialization=core_schema.plain_serializer_function_ser_schema(cls.sizes, return_schema=sizes),
        )


_PICTURES = (".png", ".jpg", ".jpeg", ".svg", ".webp")
FigureSource = Literal["cell", "earlier cell", "question", "table"]


class Figure(Value):
    """A number in an answer. `cell` is the index in `Result.cells` of the cell that computed it, if one did.

    `source` is `None` for a number that comes from nowhere that can be checked.
    """

    text: str
    cell: int | None = None
    source: FigureSource | None = None


Confidence = Literal["confirmed", "disputed", "unchecked"]
_AGREEMENT = {
    "confirmed": Message("Confirmed: two attempts computed the same. That is agreement, not proof."),
    "disputed": Message("Disputed: no two attempts computed the same."),
}


def caution(ungrounded: list[str]) -> str:
    """The sentence that goes with figures that lack a source, or nothing."""
    return (
        Message("Check these numbers, which no cell computed: {ungrounded}", ungrounded=listed(ungrounded))
        if ungrounded
        else ""
    )


class Alternative(Value):
    """The answer of an attempt that disagrees, and its cells. Nothing else of it was kept."""

    answer: str
    cells: list[Cell] = []

    def own_code(self, others: Iterable[Cell]) -> str:
        """Internal. The lines of its code that are not in these cells."""
        known = {line.strip() for cell in others for line in cell.code.splitlines()}
        lines = (line for cell in self.cells if cell.status == "ok" for line in cell.code.splitlines())
        return "\n".join(line for line in lines if line.strip() not in known and line.strip()[:1] not in "#")


class TaskOutcome(Value):
    """How a task ended. `details` is what its mode adds, such as why reflection stopped."""

    status: Literal["done", "waiting", "stopped"]
    answer: str | None = None
    value: SerializeAsAny[Any] = None
    stop_reason: str | None = None
    confidence: Confidence = "unchecked"
    alternatives: list[Alternative] = []
    figures: list[Figure] = []
    #: The text of the figures that have no source.
    ungrounded: list[str] = []
    details: dict[str, Any] = {}
    #: What happened beside the cells: a refusal, a lost variable, a file saved under another name.
    notes: list[Text] = []
    usage: Usage = Usage()

    def agreement(self) -> str:
        """Internal. The sentence that says whether attempts agreed, or nothing."""
        return _AGREEMENT.get(self.confidence, "")

    def annotated(self) -> str:
        """Internal. The answer, followed by all that a reader should know of it."""
        rivals = [
            Message("Another attempt: {answer}", answer=a.answer)
            for a in self.alternatives
            if self.confidence != "confirmed"
        ]
        return "\n\n".join(filter(None, [self.answer, self.caution(), self.agreement(), *rivals]))

    def caution(self) -> str:
        """Internal. The sentence that goes with an answer whose figures lack a source, or nothing."""
        return caution(self.ungrounded)


class Result(TaskOutcome):
    """What a task gave, or the request that it waits for.

    `cells` are those committed since the task began; `files` are the paths that they made or changed.
    """

    session_id: str
    pending: Request | None = None
    cells: list[Cell] = []
    files: Files = Field(default_factory=Files)
    #: The paths whose changes could not be written to the session's folder. The next call tries again.
    undelivered: list[str] = []

    @property
    def images(self) -> list[bytes]:
        return [image for cell in self.cells for image in cell.images]

    def _repr_html_(self) -> str:
        parts = []
        if self.cells:
            cells = "".join(cell_html(cell, plots=False, colour=display.GREY) for cell in self.cells)
            parts.append(f"<details><summary>Cells: {len(self.cells)}</summary>{cells}</details>")
        parts += [display.block(translate(note), f"background:{display.AMBER}") for note in self.notes]
        if self.answer:
            parts.append(display.answer(self.answer, self.ungrounded))
        if self.ungrounded:
            parts.append(display.aside(translate(self.caution())))
        if self.agreement():
            parts.append(display.aside(translate(self.agreement())))
        for other in self.alternatives if self.confidence != "confirmed" else ():
            parts.append(display.block(f"Another attempt: {other.answer}\n{other.own_code(self.cells)}", ""))
        parts += map(display.plot, self.images)
        if self.pending:
            parts.append(self.pending._repr_html_())
        if self.files:
            parts.append(display.aside(Message("Files: {files}", files=listed(list(self.files)))))
        status = f"{self.status} ({self.stop_reason})" if self.stop_reason else self.status
        parts.append(display.aside(f"{status}, session {self.session_id}"))
        return display.frame("".join(parts), display.GREY if self.status == "done" else display.AMBER)

    def unsaved_plots(self) -> list[bytes]:
        """Internal. The plots that are not among its files too."""
        return [image for cell in self.cells if not _saved_its_plots(cell) for image in cell.images]

    def save(self, directory: str | os.PathLike[str], *, scripts: bool = False) -> Saved:
        """Write the files and the plots, and return their paths. No file is replaced, and no link followed.

        Scripts, executables and hidden paths are written only with `scripts`; otherwise `withheld` names them.
        """
        plots = self.unsaved_plots()
        return save_files(Path(directory).expanduser(), self.files.entries, self.files.blobs, plots, scripts)


def _saved_its_plots(cell: Cell) -> bool:
    pictures = [c for c in cell.changes if c.kind != "deleted" and c.path.lower().endswith(_PICTURES)]
    return "savefig" in cell.code and len(pictures) >= len(cell.images)


class Task(BaseModel):
    """With no `mode`, `text` is the caller's own code, or it is a `replay`. `began_at` is the session's state then."""

    key: str = Field(default_factory=lambda: secrets.token_hex(8))
    text: str
    mode: Mode | None
    began_at: str
    plan: list[str] | None = None
    attempts: int = 1
    #: The key of its `Replay`.
    replay: str | None = None
    #: The shape of the JSON that the answer must be, if it must.
    output_shape: str | None = None
    #: The profile of the files that came with it. `None` until that is made.
    briefing: str | None = None
    #: What the model is told about the tables for this question alone.
    hints: str = ""
    spent: Spent = Spent()
    ending: TaskOutcome | None = None
