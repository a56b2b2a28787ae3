"""Hands jobs to worker threads, a bounded number at a time, and yields what comes back."""

import contextvars
import json
import sqlite3
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from queue import Empty, SimpleQueue

from codeact.batch.approvals import Cards
from codeact.batch.attempts import Attempts
from codeact.batch.containers import Lane
from codeact.batch.job_context import Abandoned, Shared
from codeact.batch.jobs_part import Job
from codeact.batch.results import JobResult
from codeact.errors import UsageError
from codeact.gate.requests import Request

_IN_FLIGHT_A_WORKER = 3
_POLL_SECONDS = 0.2

#: A result, and the position of its job.
Placed = tuple[int, JobResult]


def numbered(jobs: Iterable[Job]) -> Generator[tuple[int, Job], None, None]:
    """The ids seen are kept in a temporary file, since a set of them would grow with the batch."""
    with closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY) WITHOUT ROWID")
        for position, job in enumerate(jobs):
            if not isinstance(job, Job):
                raise UsageError(f"Item {position} of the batch is {job!r:.80}, not a Job.")
            id = position if job.id is None else job.id
            if not seen.execute("INSERT OR IGNORE INTO ids VALUES (?)", (str(id),)).rowcount:
                raise UsageError(f"Two jobs have the id {id!r}. Give each its own, or give none an id.")
            yield position, job


class Dispatcher:
    """`new_lane` takes a function that says whether jobs are queued."""

    def __init__(
        self,
        shared: Shared,
        attempts: Attempts,
        cards: Cards,
        workers: int,
        new_lane: Callable[[Callable[[], bool]], Lane],
    ) -> None:
        self._shared, self._attempts, self._cards = shared, attempts, cards
        self._workers, self._new_lane = workers, new_lane
        self._queued: SimpleQueue[tuple[int, Job] | None] = SimpleQueue()
        self._ended: SimpleQueue[tuple[int, JobResult | BaseException | None]] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        # The jobs in flight, and those of them that the gate has yet to let run.
        self._in_flight = 0
        self._unassessed: set[int] = set()
        self._exhausted = False
        self._bad_input: Exception | None = None

    def run(self, jobs: Iterable[Job]) -> Generator[Placed, None, None]:
        source = numbered(jobs)
        try:
            while self._feed(source):
                yield from self._collect()
                yield from self._file_cards()
            yield from self._file_cards()
        finally:
            self._stop()
        if self._bad_input:
            raise self._bad_input

    def _feed(self, source: Iterator[tuple[int, Job]]) -> bool:
        """Whether any job is in flight. If the source fails, the jobs that it gave are still seen through."""
        while not self._exhausted and self._in_flight < self._workers * _IN_FLIGHT_A_WORKER:
            try:
                position, job = next(source)
            except Exception as error:
                self._exhausted, self._bad_input = True, None if isinstance(error, StopIteration) else error
                break
            self._in_flight += 1
            self._unassessed.add(position)
            self._queued.put((position, job))
            if len(self._threads) < self._workers:
                run = contextvars.copy_context().run
                thread = threading.Thread(target=run, args=(self._work,), name="codeact-batch", daemon=True)
                thread.start()
                self._threads.append(thread)
        return self._in_flight > 0

    def _collect(self) -> Iterator[Placed]:
        try:
            position, result = self._ended.get(timeout=_POLL_SECONDS)
        except Empty:
            return
        self._in_flight -= 1
        self._unassessed.discard(position)
        if isinstance(result, BaseException):
            raise result
        if result:
            yield position, result

    def _file_cards(self) -> Iterator[Placed]:
        last, agent = self._exhausted, self._shared.agent
        for request in self._cards.file(last and not self._unassessed, last and not self._in_flight):
            if agent and agent.on_request:
                agent.on_request(request)
            yield from self._waiting_for(request)

    def _waiting_for(self, request: Request) -> Iterator[Placed]:
        ledger, mark = self._shared.ledger, 0
        while page := ledger.covered(request.id, mark):
            mark = page[-1][0]
            for _, parked in page:
                position, id, inputs = json.loads(parked.label)
                yield position, parked.finish.result(id, inputs, ledger.blobs, pending=request)

    def _work(self) -> None:
        with closing(self._new_lane(lambda: not self._queued.empty())) as lane, suppress(Abandoned):
            while (item := self._queued.get()) and not self._shared.stopping.is_set():
                self._ended.put((item[0], self._result(*item, lane)))

    def _result(self, position: int, job: Job, lane: Lane) -> JobResult | BaseException | None:
        try:
            return self._attempts.result(job, position, lane, lambda: self._unassessed.discard(position))
        except Abandoned:
            raise
        except BaseException as error:
            return error

    def _stop(self) -> None:
        self._shared.stopping.set()
        for _ in self._threads:
            self._queued.put(None)
        # Once Python is ending, other threads never run again; containers then end with their channels.
        if not sys.is_finalizing():
            for thread in self._threads:
                thread.join()
