"""How a file format tells the gate what changed in a file.

The gate itself compares only text and bytes. Whoever creates a `Gate` passes in any other formats. A format adds
detail to a card and can have a cell sent back, but it can never let a change through without approval.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple, Protocol

from codeact.runtime.blobs import Blobs
from codeact.runtime.manifest import Tree
from codeact.workspace.workspace import SandboxSpec


class Line(NamedTuple):
    """A line of a diff that plays a special part in the summary for the critic.

    The text of a `removed` or `added` line starts with its sign. A `columns` line names columns that were added or
    removed, a `truncated` line says that more changes follow, and an `aside` is left out of the summary.
    """

    kind: Literal["removed", "added", "columns", "truncated", "aside"]
    text: str


#: The lines of a diff. A line that is just text states a fact about the change, such as "3 rows added".
Diff = Sequence[str | Line]


class Loss(NamedTuple):
    """Something that the old file had and the new one lacks, probably by accident. The format defines the kinds."""

    kind: str
    #: A noun phrase, such as "the formatting of 3 cells".
    description: str


class Advice(NamedTuple):
    """What to tell the model about avoiding a loss. A cell that already calls one of `functions` is not told."""

    text: str = ""
    functions: tuple[str, ...] = ()


class Comparison(NamedTuple):
    """What a format found. With `shows_size`, the card gives the file's size above the diff."""

    diff: Diff
    losses: Sequence[Loss] = ()
    advice: Advice = Advice()
    shows_size: bool = True


class Surroundings(NamedTuple):
    """All the files before and after the cell, for a format that needs neighbouring files or a sandbox of its own."""

    before: Tree
    after: Tree
    blobs: Blobs
    spec: SandboxSpec


@dataclass(frozen=True)
class ChangedFile:
    """A file that a cell changed. `old` is `None` if it was created, and `new` is `None` if it was deleted."""

    path: str
    old: BinaryIO | None
    new: BinaryIO | None
    surroundings: Surroundings


class FileFormat(Protocol):
    """Compares two versions of one kind of file. The contents are untrusted, so limit the time and memory used."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """The endings of the file names that this format handles, in lower case. `("",)` matches every name."""

    @property
    def finds_losses(self) -> bool:
        """Whether to compare a user's modified file even when no card is shown, in order to find its losses."""

    def compare(self, file: ChangedFile) -> Comparison | None:
        """What changed, or `None` if the contents are not in this format."""
