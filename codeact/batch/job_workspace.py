"""A code job's side of the workbench: its state lives in memory, and its run keeps no variables."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from pydantic import BaseModel

from codeact.batch.containers import Lane
from codeact.batch.job_context import JobBlobs, Ticket
from codeact.runtime import transfers
from codeact.runtime.cell import Cell, Output, Outputs
from codeact.runtime.channel import GuestLost
from codeact.runtime.connection import Guest
from codeact.runtime.execution import OnCall, Run
from codeact.runtime.limits import size_in_bytes
from codeact.runtime.manifest import chunks_of, with_parents
from codeact.runtime.snapshot import Snapshot
from codeact.store.log import Log, parse
from codeact.store.states import Listing, State
from codeact.workspace.workspace import Runner, Workbench

T = TypeVar("T", bound=BaseModel)

_JOURNAL = ("call", "answer")


class JobLog(Log):
    """Only calls of host tools reach the batch's own log. The audit log has the job as `BATCH/ID`."""

    def __init__(self, ticket: Ticket) -> None:
        self._batch, parked = ticket.shared.ledger.log, ticket.record.parked
        super().__init__(self._batch.database, f"{self._batch.session}/{ticket.id}")
        #: The states that the job has been in, which a run that is held back needs later.
        self.kept = dict(parked.kept) if parked else {}
        self._head = ""

    def append(self, key: str, kind: str, value: BaseModel) -> bool:
        return self._batch.append(key, kind, value) if kind in _JOURNAL else True

    def get(self, key: str, kind: type[T]) -> T | None:
        return parse(kind, self.kept[key]) if key in self.kept else self._batch.get(key, kind)

    def head(self) -> str:
        return self._head

    def move_head(self, expected: str, head: str) -> None:
        self._head = head

    def _append(self, key: str, kind: str, body: str) -> bool:
        self.kept[key] = body
        return True


class JobBench(Workbench):
    def __init__(self, ticket: Ticket, lane: Lane) -> None:
        log, self._blobs = JobLog(ticket), JobBlobs(ticket)
        listing = Listing().store_next(log, with_parents(ticket.files), ticket.files)
        log.move_head("", log.keep(State(listing=listing.key)))
        super().__init__(log, self._blobs, ticket.shared.equipment)
        self.kept, self._ticket, self._lane = log.kept, ticket, lane

    def runner(self) -> Runner:
        return _JobRun(self._ticket, self, self._lane.guest)

    @contextmanager
    def throwaway(self) -> Iterator[Runner]:
        yield _JobRun(self._ticket, self, self._lane.throwaway)

    def keep(self, snapshot: Snapshot, step: str | None) -> str:
        before = self.listing.files
        self._blobs.keep(chunks_of({path: e for path, e in snapshot.files.items() if before.get(path) != e}))
        return super().keep(snapshot, step)

    @contextmanager
    def moving_to(self, state: str) -> Iterator[None]:
        """No flush to disk: a job whose end a power cut takes away runs again."""
        with self.log.database.transaction():
            yield
        self.log.move_head(self.head, state)
        self._follow_head()

    def roll_back(self) -> None:
        """Each run starts from the job's inputs, so there is nothing to take back."""


class _JobRun:
    """Holds a container only while it runs, and takes the files along as it leaves."""

    def __init__(
        self, ticket: Ticket, bench: JobBench, lease: Callable[[str], AbstractContextManager[Guest]]
    ) -> None:
        self._ticket, self._bench, self._lease = ticket, bench, lease
        self._state = Snapshot(files=bench.listing.files)

    def run(
        self,
        code: str,
        timeout: float | None = None,
        on_output: Callable[[Output], object] | None = None,
        *,
        on_call: OnCall | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> Cell:
        assert timeout and on_call
        ticket, blobs, kit = self._ticket, self._bench.blobs, self._bench.equipment
        tools = [tool.offer() for tool in kit.tools.values()]
        outputs = Outputs(size_in_bytes(kit.limits.output), on_output)
        with self._lease(code) as guest:
            transfers.restore(guest, self._state, blobs)
            run = Run(guest, blobs, code, timeout, outputs, on_call, cancelled)
            cell = run.follow(job={"inputs": ticket.job.inputs, "seed": ticket.seed, "tools": tools})
            if guest.closed and cell.status == "crashed":
                raise GuestLost("The job's container ended, or stopped answering.")
            if not cell.restarted and guest.files != self._state.files:
                self._state = transfers.snapshot(guest, blobs)
        return cell

    def snapshot(self) -> Snapshot:
        return self._state
