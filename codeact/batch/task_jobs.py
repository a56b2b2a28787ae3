"""Runs a task job as an ordinary session of the agent."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event
from typing import TYPE_CHECKING

from pydantic import BaseModel

from codeact import threads
from codeact.batch.code_jobs import Ended
from codeact.batch.job_context import Abandoned, Ticket
from codeact.batch.results import Finish
from codeact.errors import FileError, ModelError, SessionError
from codeact.runtime.cell import CellError
from codeact.session.results import Result, Task

if TYPE_CHECKING:
    from codeact.agent import Agent
    from codeact.session.session import Session

_POLL_SECONDS = 0.1


def run_task(ticket: Ticket, agent: "Agent") -> Ended:
    began, job, shared = time.monotonic(), ticket.job, ticket.shared
    resuming = _under_way(ticket)
    try:
        session = agent.open(resuming) if resuming else _new_session(ticket, agent)
    except (FileError, SessionError) as error:
        return Ended(Finish.failure("error", error, session_id=resuming), final=False)
    with session, _stopped_by(shared.stopping, session):
        try:
            if not resuming and (job.inputs or ticket.seed is not None):
                session.define(job.inputs, ticket.seed)
            result = session.wait(0) if resuming else session.run(job.task or "", output=job.output)
        except ModelError as error:
            ticket.save()
            return Ended(Finish.failure("stopped", error, session_id=session.id), final=False)
    if result.stop_reason == "interrupted" and shared.stopping.is_set():
        raise Abandoned
    if result.pending:
        ticket.save()
    return Ended(_finish(result, time.monotonic() - began), result.pending, final=not result.pending)


def _under_way(ticket: Ticket) -> str | None:
    """The session that an earlier go at the job began, if its task can go on or has its answer."""
    with suppress(SessionError):
        session = ticket.record.session
        task = ticket.shared.ledger.store.log(session).slot("task", Task) if session else None
        if task and not (task.ending and task.ending.stop_reason == "interrupted"):
            return session
    return None


def _new_session(ticket: Ticket, agent: "Agent") -> "Session":
    shared = ticket.shared
    session = agent.session([*shared.inputs.paths, *ticket.job.files], mounts=shared.equipment.mounts)
    try:
        shared.ledger.adopt(session.id)
        ticket.record.session = session.id
        if shared.ledger.named:
            ticket.save()
    except BaseException:
        session.close()
        raise
    return session


@contextmanager
def _stopped_by(stopping: Event, session: "Session") -> Iterator[None]:
    done = Event()

    def watch() -> None:
        while not done.wait(_POLL_SECONDS):
            if stopping.is_set():
                session.interrupt()

    threads.start(watch, "job-watch")
    try:
        yield
    finally:
        done.set()


def _finish(result: Result, seconds: float) -> Finish:
    value = result.value
    stopped = CellError(name="Stopped", message=f"The task was stopped ({result.stop_reason}).")
    return Finish(
        status="ok" if result.status == "done" else result.status,
        answer=result.answer,
        value=json.dumps(
            value.model_dump(mode="json", round_trip=True) if isinstance(value, BaseModel) else value
        ),
        stdout="".join(cell.stdout for cell in result.cells),
        stderr="".join(cell.stderr for cell in result.cells),
        error=stopped if result.status == "stopped" else None,
        files=result.files.entries,
        seconds=seconds,
        usage=result.usage,
        session_id=result.session_id,
    )
