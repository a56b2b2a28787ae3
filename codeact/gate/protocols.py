"""What the gate needs from its callers. Sessions and batches each provide these."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from codeact.gate.cell_state import CellState
from codeact.gate.critic import Critic
from codeact.gate.policy import FindingKind, Policy
from codeact.gate.requests import Decision, Request
from codeact.runtime.blobs import Blobs
from codeact.runtime.cell import Output
from codeact.runtime.snapshot import Snapshot
from codeact.store.audit import AuditEntry
from codeact.store.log import Log
from codeact.store.states import Action, Listing, Outcome, State
from codeact.workspace.workspace import Runner, SandboxSpec


class CellWorkspace(Protocol):
    """A sandbox and the states that it can be in. `head` is the key of the committed one."""

    head: str
    state: State
    listing: Listing
    blobs: Blobs
    spec: SandboxSpec

    @property
    def writes_to_folder(self) -> bool: ...

    def committed_code(self) -> Iterator[str]:
        """The cells that led to the head, the latest first."""

    def runner(self, alone: bool) -> Runner:
        """A sandbox at the head. With `alone`, no other session's or job's code ever runs in its container."""

    def keep(self, snapshot: Snapshot | None, step: str | None) -> str:
        """Store a state without committing it, and return its key. `None` stands for the head's contents."""

    def listing_at(self, state: str) -> Listing: ...

    def moving_to(self, state: str) -> AbstractContextManager[None]:
        """Commit `state`, in one transaction with the block."""

    def roll_back(self) -> None:
        """End whatever an uncommitted cell left in the sandbox."""


class OpenRequest(NamedTuple):
    """A request that the gate has yet to act on. Approving it also allows the kinds of change in `allows`."""

    request: Request
    decision: Decision | None
    cell: CellState
    allows: tuple[FindingKind, ...] = ()


class CellRecords(Protocol):
    """Where requests and outcomes are stored. `session` is their owner in the audit log."""

    session: str
    #: Where calls of host tools are journalled.
    log: Log

    def outcome(self, action: Action) -> Outcome | None:
        """How the action ended, if it was submitted before."""

    def rejection(self, action: Action) -> Decision | None:
        """A person's earlier no to the same code."""

    def open_request(self, action: Action) -> OpenRequest | None: ...

    def is_covered(self, request: Request, cell: CellState) -> bool:
        """Whether another cell's card stands for this one, which then need not run to make its own."""

    def file(self, request: Request, cell: CellState) -> None: ...

    def finish(self, cell: CellState, outcome: Outcome, entry: AuditEntry, decision: Decision | None) -> None:
        """Record the outcome, with the decision that led to it, in one transaction."""


class CellGate(Protocol):
    """What a task submits its cells to: the session's `Gate`, or an attempt's."""

    policy: Policy

    def submit(self, action: Action, context: "CellContext") -> Outcome | Request: ...


class CellContext(Protocol):
    """The caller of one `Gate.submit`, which follows the cell and may stop it."""

    @property
    def critic(self) -> Critic | None: ...

    def running(self, code: str) -> None: ...

    def output(self, output: Output) -> None: ...

    def status(self, text: str) -> None:
        """Something slow begins."""

    def cancelled(self) -> bool: ...

    def check(self) -> None:
        """Raise if the work is to stop here."""

    def seconds_left(self) -> float: ...
