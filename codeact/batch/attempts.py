"""One job from its ticket to its result: what is stored is reused, and what the machinery loses is tried again."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from codeact.batch.approvals import Cards
from codeact.batch.code_jobs import Ended, run_code
from codeact.batch.containers import Lane
from codeact.batch.job_context import Abandoned, Shared, Ticket
from codeact.batch.jobs_part import Job
from codeact.batch.results import Finish, JobResult
from codeact.batch.store import Record
from codeact.batch.task_jobs import run_task
from codeact.errors import DockerError, FileError, SandboxError

if TYPE_CHECKING:
    from codeact.agent import Agent

TRIES = 3
RETRY_SECONDS = 0.5
OUTAGE_JOBS = 10


class _Outage:
    """Counts the jobs in a row that found a service down. After enough of them, the rest need not try."""

    def __init__(self) -> None:
        self._count, self._last = 0, Finish(status="stopped")

    def note(self, failure: Finish | None) -> None:
        self._count, self._last = (self._count + 1, failure) if failure else (0, self._last)

    def ended(self) -> Ended | None:
        if self._count < OUTAGE_JOBS:
            return None
        return Ended(Finish(status=self._last.status, error=self._last.error), final=False)


class Attempts:
    """Shared by the worker threads. `agent` gives the agent for tasks, which is made when one is first needed."""

    def __init__(self, shared: Shared, cards: Cards, agent: Callable[[], "Agent"]) -> None:
        self._shared, self._cards, self._agent = shared, cards, agent
        self._docker, self._model = _Outage(), _Outage()
        self._proven = False

    def result(self, job: Job, position: int, lane: Lane, on_run: Callable[[], object]) -> JobResult | None:
        """`None` if the job has joined a card that is yet to be filed."""
        shared, id = self._shared, position if job.id is None else job.id

        def result_of(ended: Ended) -> JobResult:
            return ended.finish.result(id, job.inputs, shared.ledger.blobs, job.output, ended.pending)

        try:
            ticket = Ticket(shared, job, position)
        except FileError as error:
            return result_of(Ended(Finish.failure("error", error)))
        if ticket.record.finish:
            stored = result_of(Ended(ticket.record.finish))
            if stored.status == "ok" or not shared.retry_failed:
                return stored
            ticket.record = Record()
        ended = self._docker.ended() or (job.task and self._model.ended()) or self._try(ticket, lane, on_run)
        if ended and ended.final and shared.ledger.named:
            ticket.save(finish=ended.finish, parked=None)
        elif ended and ended.final:
            ticket.drop()
        return result_of(ended) if ended else None

    def _try(self, ticket: Ticket, lane: Lane, on_run: Callable[[], object]) -> Ended | None:
        for attempt in range(1, TRIES + 1):
            try:
                ended = self._once(ticket, lane, on_run)
            except (DockerError, SandboxError) as error:
                failure = error
                if self._shared.stopping.wait(RETRY_SECONDS * attempt * (attempt < TRIES)):
                    raise Abandoned from None
                continue
            finally:
                self._proven |= lane.proven
            self._docker.note(None)
            return ended
        finish = Finish.failure("crashed", failure, session_id=ticket.record.session)
        if isinstance(failure, DockerError):
            if not self._proven:
                raise failure
            self._docker.note(finish)
        return Ended(finish, final=False)

    def _once(self, ticket: Ticket, lane: Lane, on_run: Callable[[], object]) -> Ended | None:
        if ticket.job.task is None:
            return run_code(ticket, lane, self._cards, on_run)
        on_run()
        ended = run_task(ticket, self._agent())
        self._proven = True
        self._model.note(ended.finish if ended.finish.status == "stopped" and not ended.final else None)
        return ended
