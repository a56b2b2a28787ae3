"""What goes into the gate, and what comes out."""

from typing import Literal

from codeact.runtime.cell import Cell
from codeact.values import Value


class Action(Value):
    """One cell on its way through. `key` is the same each time that this step is replayed.

    `task_key` and `task` say what it is for. `protects` names files to treat as inputs for this cell alone.
    A `revisable` one has an author to whom the critic can send it back.
    """

    key: str
    code: str
    task_key: str = ""
    task: str = ""
    protects: tuple[str, ...] = ()
    revisable: bool = False


class Outcome(Value):
    """`code` is what ran or was refused, which differs from the action's if a person `edited` it.

    `message` says why it did not count. `before` and `after` are the keys of the session's states.
    """

    key: str
    status: Literal["committed", "refused", "answered", "sent_back"]
    code: str
    edited: bool = False
    cell: Cell | None = None
    message: str = ""
    notes: list[str] = []
    before: str = ""
    after: str = ""
