"""Describes how a SQLite or DuckDB file changed.

The host never opens a database that a cell wrote. A fresh container compares the two versions.
"""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from codeact.analyst.office.diff_lines import column_changes, indented, row_counts
from codeact.errors import CodeActError
from codeact.gate.formats import ChangedFile, Comparison
from codeact.messages import Message, joined
from codeact.runtime.blobs import Blobs
from codeact.runtime.databases import HEADER_BYTES, LOGS, could_be_database, is_database
from codeact.runtime.managed_sandbox import ManagedSandbox
from codeact.runtime.manifest import Tree
from codeact.text import listed, one_line
from codeact.values import Value
from codeact.workspace.workspace import SandboxSpec

_SECONDS, _TABLES_SHOWN = 30, 12
_Text = Annotated[str, AfterValidator(lambda text: one_line(text[:300]))]


class _Change(Value):
    """The container's report on one table, view, index or trigger."""

    kind: _Text
    name: _Text
    state: Literal["new", "deleted", "changed"]
    redefined: bool = False
    columns_added: list[_Text] = []
    columns_removed: list[_Text] = []
    rows: dict[Literal["added", "changed", "removed"], int] = {}
    examples: list[_Text] = Field([], max_length=30)
    added_rows: list[_Text] = Field([], max_length=30)
    removed_rows: list[_Text] = Field([], max_length=30)


class DatabaseFormat:
    """Shows the tables and rows that differ. A database is recognised by its header, whatever its name."""

    suffixes = ("",)
    finds_losses = False

    def compare(self, file: ChangedFile) -> Comparison | None:
        lines = _describe(file.path, *file.surroundings)
        return Comparison(lines, shows_size=False) if lines else None


def _describe(path: str, before: Tree, after: Tree, blobs: Blobs, spec: SandboxSpec) -> list[str]:
    """The lines of the diff. There are none if the file is not a database."""
    sides = {
        name: tree for name, tree in (("old", before), ("new", after)) if path in tree and tree[path].size
    }
    mains = [tree[path] for tree in sides.values()]
    if not mains or not all(
        could_be_database(e.size) and is_database(blobs.get(e.chunks[0])[:HEADER_BYTES]) for e in mains
    ):
        return []
    files = {
        name + end: tree[path + end]
        for name, tree in sides.items()
        for end in ("", *LOGS)
        if path + end in tree
    }
    if sum(entry.size for entry in files.values()) > spec.limits.workspace_bytes:
        return [Message("The database is too large to compare.")]
    limits = spec.limits.model_copy(update={"network": False})
    try:
        # The cell's own container cannot be trusted, because the cell could have tampered with it.
        with ManagedSandbox(limits=limits, image=spec.image, blobs=blobs, backend=spec.backend) as sandbox:
            sandbox.place(files)
            changes = TypeAdapter(list[_Change]).validate_python(
                sandbox.inspect("compare databases", _SECONDS)
            )
    except (CodeActError, ValidationError):
        return [
            Message(
                "The database could not be compared: it is damaged, or that takes over {seconds} seconds.",
                seconds=_SECONDS,
            )
        ]
    lines = [line for change in changes[:_TABLES_SHOWN] for line in _lines(change)]
    if rest := [change.name for change in changes[_TABLES_SHOWN:]]:
        lines.append(Message("These differ too: {names}", names=listed(rest, 30)))
    return lines or [Message("The tables and their rows are the same.")]


def _lines(change: _Change) -> Iterator[str]:
    counts = [*row_counts(**change.rows), Message("its definition changed") if change.redefined else ""]
    subject = _subject(change)
    if change.state == "new":
        subject = Message("{subject} (new)", subject=subject)
    elif change.state == "deleted":
        subject = Message("{subject} (deleted)", subject=subject)
    yield (
        Message("{subject}: {changes}", subject=subject, changes=joined(counts, ", "))
        if any(counts)
        else subject
    )
    details = [
        *column_changes(change.columns_added, change.columns_removed),
        *change.examples,
        *(Message("added: {row}", row=row) for row in change.added_rows),
        *(Message("removed: {row}", row=row) for row in change.removed_rows),
    ]
    yield from map(indented, details)


def _subject(change: _Change) -> str:
    subjects = {
        "table": Message("Table {name}", name=change.name),
        "view": Message("View {name}", name=change.name),
        "index": Message("Index {name}", name=change.name),
        "trigger": Message("Trigger {name}", name=change.name),
        "macro": Message("Macro {name}", name=change.name),
    }
    return subjects.get(change.kind, f"{change.kind.title()} {change.name}")
