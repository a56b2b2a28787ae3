"""What the log keeps of a cell: what was submitted, its outcome, and the session's state after it.

The head names the current state.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue, RootModel, StrictFloat, StrictInt

from codeact.messages import Text
from codeact.runtime.cell import Cell
from codeact.runtime.manifest import Entry, Tree
from codeact.runtime.snapshot import Namespace
from codeact.store.log import Log, Values
from codeact.values import Value

# A record of changes counts as at least this many entries, which bounds how many one load reads.
_LEAST_WEIGHT = 16

#: Why a cell was sent back: it raised errors or warnings, it damaged a user's file, or the critic objected.
SentBackFor = Literal["errors", "losses", "review"]


class State(Value):
    """A session's files and variables at one moment.

    `listing`, `step` and `tables` are keys in the log: of the files, of the last committed cell that is not undone,
    and of the catalogue of input tables.
    """

    listing: str
    namespace: Namespace = Namespace()
    step: str | None = None
    tables: str | None = None


class _Record(Value):
    """A listing as it is stored: whole, or as its differences from the listing `base`."""

    base: str | None = None
    files: dict[str, Entry] = {}
    removed: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    no_longer_inputs: tuple[str, ...] = ()
    #: The size of the differences stored since the last whole listing.
    weight: int = 0


@dataclass(frozen=True)
class Listing:
    """The files and folders of a workspace. `users` are the paths of those that came from the user."""

    files: Tree = field(default_factory=dict)
    users: frozenset[str] = frozenset()
    key: str = ""
    weight: int = 0

    @property
    def inputs(self) -> list[str]:
        """The user's files."""
        return [path for path, entry in self.files.items() if path in self.users and not entry.directory]

    @classmethod
    def load(cls, log: Values, key: str) -> "Listing":
        """The listing stored under `key`."""
        records = [log.load(key, _Record)]
        while base := records[-1].base:
            records.append(log.load(base, _Record))
        files: Tree = {}
        users: set[str] = set()
        for record in reversed(records):
            for path in record.removed:
                del files[path]
            files.update(record.files)
            users.difference_update(record.no_longer_inputs)
            users.update(record.inputs)
        return cls(dict(sorted(files.items())), frozenset(users), key, records[0].weight)

    def store_next(self, log: Values, files: Tree, users: Collection[str]) -> "Listing":
        """Store the listing that follows this one. It is stored whole once the differences would outweigh it."""
        files, kept = dict(sorted(files.items())), frozenset(path for path in users if path in files)
        changed = {path: entry for path, entry in files.items() if self.files.get(path) != entry}
        removed = [path for path in self.files if path not in files]
        weight = self.weight + max(_LEAST_WEIGHT, len(changed) + len(removed))
        if self.key and weight < len(files):
            record = _Record(
                base=self.key,
                files=changed,
                removed=tuple(removed),
                inputs=tuple(sorted(kept - self.users)),
                no_longer_inputs=tuple(sorted(self.users - kept)),
                weight=weight,
            )
        else:
            record = _Record(files=files, inputs=tuple(sorted(kept)))
        return Listing(files, kept, log.keep(record), record.weight)


def head_listing(log: Log) -> Listing:
    """The files of the session's current state."""
    return Listing.load(log, log.load(log.head(), State).listing)


class Loading(Value):
    """The code with which input tables were loaded, or `parameters` set. `step` is the key of the cell before."""

    code: str
    step: str | None
    parameters: dict[str, JsonValue] | None = None
    seed: int | None = None


class ShownTable(Value):
    """A table that a cell printed as `text`. It has `count` rows, of which `rows` are the first."""

    columns: list[str]
    rows: list[list[StrictInt | StrictFloat | str | None]]
    count: int
    text: str = ""

    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers only."""
        worded = {index for row in self.rows for index, cell in enumerate(row) if isinstance(cell, str)}
        return [index not in worded for index in range(len(self.columns))]


class ShownTables(RootModel[list[ShownTable]]):
    """The tables that one cell printed."""


class Action(Value):
    """A cell as it is submitted to the gate. `key` is the same each time that this step is replayed.

    `task_key` and `task` say what it is for. `protects` names files to treat as inputs for this cell alone. A
    `revisable` one has an author to whom the critic can send it back. With `sends_back_losses`, so is one that
    damages a workbook. `refuses` says whether a run with errors, or with warnings too, is taken back. With
    `review`, a person must approve it, for that reason.
    """

    key: str
    code: str
    task_key: str = ""
    task: str = ""
    protects: tuple[str, ...] = ()
    revisable: bool = False
    sends_back_losses: bool = False
    refuses: Literal["errors", "warnings"] | None = None
    review: Text = ""


class Outcome(Value):
    """What the gate did with a cell.

    `code` is what ran or was refused, which differs from the action's if a person `edited` it. `message` says
    why it was not committed. `before` and `after` are the keys of the session's states.
    """

    key: str
    status: Literal["committed", "refused", "answered", "sent_back"]
    code: str
    edited: bool = False
    cell: Cell | None = None
    message: Text = ""
    notes: list[Text] = []
    before: str = ""
    after: str = ""
    sent_back_for: SentBackFor | None = None

    @property
    def warned_of_losses(self) -> bool:
        """Whether the cell was sent back for damaging a file. An outcome stored without a reason counts as that."""
        return self.status == "sent_back" and self.sent_back_for in ("losses", None)
