"""A code job's side of the workspace: its state lives in memory, and its run keeps no variables."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from pydantic import BaseModel

from codeact.batch.containers import WorkerContainers
from codeact.batch.job_context import JobBlobs, JobContext
from codeact.runtime import transfers
from codeact.runtime.cell import Cell, Output, Outputs
from codeact.runtime.channel import ConnectionLost
from codeact.runtime.connection import SandboxConnection
from codeact.runtime.execution import Execution, OnCall
from codeact.runtime.limits import size_in_bytes
from codeact.runtime.manifest import chunks_of, with_parents
from codeact.runtime.snapshot import Snapshot
from codeact.store.log import Log, parse
from codeact.store.states import Listing, State
from codeact.workspace.workspace import Runner, Workspace

T = TypeVar("T", bound=BaseModel)

_JOURNAL = ("call", "answer")


class JobLog(Log):
    """Only calls of host tools reach the batch's own log. The audit log has the job as `BATCH/ID`."""

    def __init__(self, job_context: JobContext) -> None:
        self._batch, parked = job_context.shared.batch_store.log, job_context.record.parked
        super().__init__(self._batch.database, f"{self._batch.session}/{job_context.id}")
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


class JobWorkspace(Workspace):
    def __init__(self, job_context: JobContext, containers: WorkerContainers) -> None:
        log, self._blobs = JobLog(job_context), JobBlobs(job_context)
        listing = Listing().store_next(log, with_parents(job_context.files), job_context.files)
        log.move_head("", log.keep(State(listing=listing.key)))
        super().__init__(log, self._blobs, job_context.shared.spec)
        self.kept, self._job_context, self._containers = log.kept, job_context, containers

    def runner(self) -> Runner:
        return _JobRun(self._job_context, self, self._containers.connection)

    @contextmanager
    def temporary_copy(self) -> Iterator[Runner]:
        yield _JobRun(self._job_context, self, self._containers.temporary_copy)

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
        self,
        job_context: JobContext,
        workspace: JobWorkspace,
        lease: Callable[[str], AbstractContextManager[SandboxConnection]],
    ) -> None:
        self._job_context, self._workspace, self._lease = job_context, workspace, lease
        self._state = Snapshot(files=workspace.listing.files)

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
        job_context, blobs, kit = self._job_context, self._workspace.blobs, self._workspace.spec
        tools = [tool.offer() for tool in kit.tools.values()]
        outputs = Outputs(size_in_bytes(kit.limits.output), on_output)
        with self._lease(code) as connection:
            transfers.restore(connection, self._state, blobs)
            run = Execution(connection, blobs, code, timeout, outputs, on_call, cancelled)
            cell = run.follow(
                job={"inputs": job_context.job.inputs, "seed": job_context.seed, "tools": tools}
            )
            if connection.closed and cell.status == "crashed":
                raise ConnectionLost("The job's container ended, or stopped answering.")
            if not cell.restarted and connection.files != self._state.files:
                self._state = transfers.snapshot(connection, blobs)
        return cell

    def snapshot(self) -> Snapshot:
        return self._state
