"""A conversation with its variables and files, which outlives its process."""

import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Self

from pydantic import BaseModel, JsonValue

from codeact.errors import RequestError, SessionError, UsageError
from codeact.gate.requests import DecisionType, Request
from codeact.parsing.structured import describe_schema
from codeact.runtime.cell import Cell
from codeact.runtime.host_tools import Tool
from codeact.runtime.manifest import files_of
from codeact.runtime.sandbox import check_code
from codeact.runtime.sources import PathLike, Paths
from codeact.session.core import SessionCore
from codeact.session.streams import Producer, aiterate, deferring_results, iterate
from codeact.store import audit
from codeact.store.audit import AuditEntry
from codeact.store.log import Log
from codeact.store.store import SessionLock
from codeact.tasks.config import Mode
from codeact.tasks.events import Event, Listener, ResultEvent, history
from codeact.tasks.results import Files, Result
from codeact.threads import in_thread
from codeact.workspace import inputs

Output = type[BaseModel] | None
Plan = Sequence[str] | None
_POLL_SECONDS = 0.1


class Session:
    """Made by `Agent.session` and `Agent.open`. It does one thing at a time; any thread may `interrupt` it."""

    def __init__(
        self, core: SessionCore, lock: SessionLock, on_request: Callable[[Request], object] | None
    ) -> None:
        self._core, self._lock, self._on_request = core, lock, on_request
        self.id = core.log.session

    # Tasks

    def run(self, task: str, plan: Plan = None, output: Output = None) -> Result:
        """Work on a task until it is done, waits for a person, or is stopped."""
        return self._work(self._starter(task, plan, output))

    async def arun(self, task: str, plan: Plan = None, output: Output = None) -> Result:
        start, cancelled = self._starter(task, plan, output), threading.Event()
        return await in_thread(lambda: self._work(start, cancelled.is_set), cancelled.set)

    def stream(self, task: str, plan: Plan = None, output: Output = None) -> Iterator[Event]:
        """The task's events, ending with its result. Leaving the loop early interrupts the task."""
        return iterate(self._producer(self._starter(task, plan, output)))

    def astream(self, task: str, plan: Plan = None, output: Output = None) -> AsyncIterator[Event]:
        return aiterate(self._producer(self._starter(task, plan, output)))

    def execute(self, code: str) -> Result:
        """Run the caller's own code, through the same gate. The answer is what it printed."""
        check_code(code)
        return self._work(lambda: self._core.begin(code, mode=None))

    def interrupt(self) -> None:
        """Stop the cell or the model. The task's result is `stopped`, and the session goes on."""
        self._core.interrupt()

    def cancel(self) -> None:
        """Give up the task that waits or was cut short, with its request. Committed cells stay."""
        with self._core.turn():
            self._core.abandon_task("cancelled")

    # Requests

    @property
    def pending(self) -> Request | None:
        """The request that waits for an answer, if one does."""
        filed = self._core.inbox.open_in(self.id)
        return filed.request if filed and not filed.decision else None

    def approve(self, id: str, *, remember: bool = False, by: str | None = None) -> Result:
        """`remember` allows the request's kinds of finding for the rest of the session."""
        return self._settle(id, "approve", "", by, remember)

    def edit(self, id: str, code: str, *, by: str | None = None) -> Result:
        """Replace the request's code, which then passes the gate again."""
        return self._settle(id, "edit", code, by)

    def reject(self, id: str, reason: str = "", *, by: str | None = None) -> Result:
        """The model is told, with the reason."""
        return self._settle(id, "reject", reason, by)

    def respond(self, id: str, text: str, *, by: str | None = None) -> Result:
        """Answer a question, or reply in words instead of approving."""
        return self._settle(id, "respond", text, by)

    def wait(self, timeout: float | None = None) -> Result:
        """Wait for a decision made elsewhere, and go on. After `timeout` seconds the result is still `waiting`.

        With nothing pending, this finishes a task that a crash or an error cut short, or gives the latest result.
        """
        if not isinstance(timeout, int | float | None):
            raise UsageError(f"`timeout` is a number of seconds, not {timeout!r}.")
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

        def until_answered() -> None:
            while self.pending and not self._core.interrupted and (left := deadline - time.monotonic()) > 0:
                time.sleep(min(left, _POLL_SECONDS))

        return self._work(until_answered, new_task=False)

    @property
    def missing(self) -> list[str]:
        """What the unfinished task needs that this agent was not given: models and tools that were objects."""
        core = self._core
        models = core.models.missing if not core.task or core.task.mode else []
        return [
            *models,
            *(f"tool {name}" for name in core.setup.tools if name not in core.workspace.spec.tools),
        ]

    # State

    def add(self, path: Paths) -> list[str]:
        """Copy in a file or folder as an input. Returns the paths at which cells find it."""
        with self._core.turn(idle=True):
            return inputs.add(self._core.workspace, path)

    def define(self, variables: Mapping[str, JsonValue], seed: int | None = None) -> None:
        """Set variables from JSON data, and tell the model of them. `seed` seeds the random generators."""
        with self._core.turn(idle=True):
            self._core.define(variables, seed)

    def refresh(self) -> None:
        """Take in what has changed in the session's folder, as each task does first."""
        with self._core.turn(idle=True):
            if (change := inputs.pull(self._core.workspace)) and self._core.task:
                self._core.add_note(change)

    @property
    def tools(self) -> list[Tool]:
        """Internal. The host tools that it was given."""
        return [
            tool for name, tool in self._core.workspace.spec.tools.items() if name in self._core.setup.tools
        ]

    @property
    def log(self) -> Log:
        """Internal. The stored session, for a front end that keeps records of its own in it."""
        return self._core.log

    def read(self, path: PathLike) -> bytes:
        """A file's bytes, as of the last committed cell."""
        return self._core.workspace.read(path)

    @property
    def files(self) -> Files:
        """Each path in the workspace, to its bytes."""
        workspace = self._core.workspace
        return Files(files_of(workspace.listing.files), workspace.blobs)

    @property
    def inputs(self) -> list[str]:
        """The user's files, as cells name them."""
        return [
            *self._core.workspace.listing.inputs,
            *(f"/data/{name}" for name in self._core.workspace.mounts),
        ]

    @property
    def variables(self) -> dict[str, str]:
        """Each variable, with a few words on it."""
        namespace = self._core.workspace.state.namespace
        return {
            **namespace.variables,
            **{name: f"not saved: {why}" for name, why in namespace.skipped.items()},
        }

    @property
    def folder(self) -> Path | None:
        return self._core.setup.folder

    @property
    def mode(self) -> Mode:
        """The mode of the next task."""
        return self._core.setup.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        with self._core.turn():
            self._core.configure(mode=mode)

    def undo(self, *, by: str | None = None) -> Cell:
        """Go back one cell, variables and files together. Returns the cell."""
        with self._core.turn(idle=True):
            return self._core.undo(by)

    def fork(self) -> "Session":
        """An independent session from the last committed cell, set up as this one is now, but with no folder."""
        with self._core.turn():
            core = self._core.fork()
        return Session(core, core.store.lock(core.log.session), self._on_request)

    def history(self) -> list[Event]:
        """The stored events, the oldest first."""
        return list(history(self._core.log))

    def audit(self) -> list[AuditEntry]:
        """The audit log, the oldest entry first."""
        return audit.read(self._core.log.database, self.id)

    def to_notebook(self, path: str | os.PathLike[str]) -> Path:
        """Write the tasks, cells and answers as a Jupyter notebook, without undone cells."""
        from codeact.session.export import write_notebook

        return write_notebook(history(self._core.log), path)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Within the block, `listener` gets every event, on the thread that does the work."""
        self._core.listeners.append(listener)
        try:
            yield
        finally:
            self._core.listeners.remove(listener)

    def close(self) -> None:
        """End the container. The session stays stored."""
        try:
            self._core.close()
        finally:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _starter(self, task: str, plan: Plan, output: Output) -> Callable[[], None]:
        if not isinstance(task, str) or not task.strip():
            raise UsageError("The task is empty. Say in words what to do.")
        if output is not None and not (isinstance(output, type) and issubclass(output, BaseModel)):
            raise UsageError(f"`output` is a pydantic class, not {output!r}.")
        if plan is not None and (
            isinstance(plan, str) or not plan or not all(isinstance(s, str) and s.strip() for s in plan)
        ):
            raise UsageError("`plan` is a list of one or more steps, each in words.")
        if plan is not None and self.mode not in ("plan", "replan", "auto"):
            raise UsageError(f"A plan needs the mode plan, replan or auto, not {self.mode}.")
        if missing := self._core.models.missing:
            raise SessionError(
                f"Session {self.id} had its {missing[0]} as an object. Give it to `Agent` again."
            )
        text, shape = task.encode(errors="replace").decode(), describe_schema(output) if output else None
        return lambda: self._core.begin(text, output, mode=self.mode, plan=plan, output_shape=shape)

    def _producer(self, start: Callable[[], None]) -> Producer:
        def produce(listener: Listener, cancelled: Callable[[], bool]) -> None:
            with deferring_results(listener) as relay, self.listening(relay):
                self._work(start, cancelled)

        return produce

    def _settle(
        self, id: str, answer: DecisionType, text: str, by: str | None, remember: bool = False
    ) -> Result:
        inbox = self._core.inbox

        def decide() -> None:
            if (owner := inbox.get(id).request.session_id) != self.id:
                raise RequestError(f"Request {id} belongs to session {owner}, not to this one.")
            inbox.decide(id, answer, text, by=by, remember=remember)

        return self._work(decide, new_task=False)

    def _work(
        self, first: Callable[[], None], cancelled: Callable[[], bool] = lambda: False, new_task: bool = True
    ) -> Result:
        """Do `first` and carry the task on, for as long as `on_request` answers what it asks."""
        result, asks = self._take_turn(first, cancelled, new_task)
        while asks and self._on_request and result.pending:
            self._on_request(result.pending)
            if self._core.closed or self.pending == result.pending:
                break
            result, asks = self._take_turn(lambda: None, cancelled, new_task=False)
        self._core.emit(ResultEvent(result=result))
        return result

    def _take_turn(
        self, first: Callable[[], None], cancelled: Callable[[], bool], new_task: bool
    ) -> tuple[Result, bool]:
        """The result, and whether a request in it is new."""
        core = self._core
        with core.turn(idle=new_task):
            first()
            asked = self.pending
            if not new_task and not asked and core.task and not core.task.ending and self.missing:
                raise SessionError(
                    f"To go on, session {self.id} needs its {', '.join(self.missing)}. Give that to `Agent`, "
                    "open the session and call `wait`. Any decision is recorded."
                )
            # An answer that comes just now waits for the next turn, which checks what is missing.
            return (core.result(), False) if asked else (core.resume_task(cancelled), True)
