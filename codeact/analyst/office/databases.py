"""Describes how a SQLite or DuckDB file changed. The host never opens one: a fresh container compares the two."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from codeact.errors import CodeActError
from codeact.gate.formats import ChangedFile, Comparison
from codeact.messages import Message
from codeact.runtime.blobs import Blobs
from codeact.runtime.databases import HEADER_BYTES, LOGS, could_be_database, is_database
from codeact.runtime.managed_sandbox import ManagedSandbox
from codeact.runtime.manifest import Tree
from codeact.text import counted, listed, one_line
from codeact.values import Value
from codeact.workspace.workspace import SandboxSpec

_SECONDS, _TABLES_SHOWN = 30, 12
_Text = Annotated[str, AfterValidator(lambda text: one_line(text[:300]))]


class _Change(Value):
    """What the container says of one table, view, index or trigger."""

    kind: _Text
    name: _Text
    state: Literal["new", "deleted", "changed"]
    redefined: bool = False
    columns_added: list[_Text] = []
    columns_removed: list[_Text] = []
    rows: dict[Literal["added", "changed", "removed"], int] = {}
    examples: list[_Text] = Field([], max_length=30)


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
        # The cell's own container could be made to say anything.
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
        lines.append(Message("These differ too: {rest}", rest=listed(rest, 30)))
    return lines or [Message("The tables and their rows are the same.")]


def _lines(change: _Change) -> Iterator[str]:
    counts = [f"{counted(count, 'row')} {verb}" for verb, count in change.rows.items() if count]
    counts += [Message("its definition changed")] * change.redefined
    state = "" if change.state == "changed" else f" ({change.state})"
    yield f"{change.kind.title()} {change.name}{state}: {', '.join(counts)}".removesuffix(": ")
    for verb, names in (("added", change.columns_added), ("removed", change.columns_removed)):
        if names:
            yield Message("  Columns {verb}: {names}", verb=verb, names=listed(names, 12))
    yield from (f"  {example}" for example in change.examples)
