"""The inside of an open session: its parts, and starting and carrying on its tasks, one thing at a time."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel, JsonValue

from codeact.backends.docker import engine
from codeact.errors import FileError, SandboxError, SessionError
from codeact.gate.gate import Gatekeeper
from codeact.gate.inbox import Inbox
from codeact.gate.policy import Policy
from codeact.gate.requests import current_user
from codeact.gate.tool_journal import ASK_USER
from codeact.models.model import Crew
from codeact.modes.context import Work
from codeact.prompts import input_files
from codeact.prompts.conversation import Conversation
from codeact.runtime.cell import Cell, clip
from codeact.runtime.host_tools import Tool
from codeact.runtime.manifest import compare
from codeact.runtime.pool import Pool
from codeact.session.config import Setup
from codeact.session.driver import drive
from codeact.session.events import Event, Listener, NoteEvent, RequestEvent, ResultEvent, TaskEvent
from codeact.session.results import Ending, Files, Result, Task
from codeact.store import audit
from codeact.store.audit import AuditEntry, code_hash
from codeact.store.log import Log
from codeact.store.states import Outcome
from codeact.store.store import Store
from codeact.text import fenced
from codeact.workspace import inputs
from codeact.workspace.hazards import as_data
from codeact.workspace.workspace import Equipment, Workbench

_UNDONE_CHARACTERS = 500
# A class cannot be stored, but a task that is opened again in this process can still have it.
_OUTPUTS: WeakValueDictionary[str, type[BaseModel]] = WeakValueDictionary()


class Desk:
    def __init__(
        self, store: Store, log: Log, setup: Setup, crew: Crew, tools: dict[str, Tool], pool: Pool | None
    ) -> None:
        self.store, self.log, self.setup, self.crew = store, log, setup, crew
        self.inbox = Inbox(store.database)
        kit = Equipment(setup.limits, setup.image, pool, {**tools, ASK_USER.name: ASK_USER}, setup.mounts)
        self.bench = bench = Workbench(log, store.blobs(log.session), kit, setup.folder)
        bench.remount(inputs.oversized(bench))
        self._keeper = Gatekeeper(bench, setup.policy, on_policy=self._set_policy)
        self._conversation = Conversation(log, recap=lambda: input_files.recap(bench))
        self.task = log.slot("task", Task)
        self.output = _OUTPUTS.get(self.task.key) if self.task else None
        self.listeners: list[Listener] = []
        self._turn = threading.Lock()
        self._user: int | None = None
        self._interrupted = threading.Event()
        self.closed = False

    @contextmanager
    def turn(self, idle: bool = False) -> Iterator[None]:
        """With `idle`, the session must not be waiting either: a request holds for the state it was made in."""
        if self.closed:
            raise SessionError(f"Session {self.log.session} is closed. Open it again with `agent.open`.")
        if not self._turn.acquire(blocking=False):
            raise SessionError(f"Session {self.log.session} is busy. Wait for it, or call `interrupt`.")
        try:
            self._user = threading.get_ident()
            self._interrupted.clear()
            if idle and (filed := self.inbox.open_in(self.log.session)):
                todo = (
                    "was answered. Call `wait` to go on"
                    if filed.decision
                    else "is waiting. Answer or reject it"
                )
                raise SessionError(f"Request {filed.request.id} {todo} first.")
            yield
        finally:
            self._user = None
            self._turn.release()

    @property
    def interrupted(self) -> bool:
        return self._interrupted.is_set() or self.closed

    def interrupt(self) -> None:
        self._interrupted.set()

    def close(self) -> None:
        """Stop what another thread is doing, and wait for it."""
        self.closed = True
        self.interrupt()
        if self._user != threading.get_ident():
            with self._turn:
                pass
        self.bench.close()

    def configure(self, **changes: object) -> None:
        setup = Setup(**{**dict(self.setup), **changes})
        self.log.set_slot("setup", setup)
        self.setup = setup

    def begin(self, text: str, output: type[BaseModel] | None = None, **fields: Any) -> None:
        """Start a task. One that a crash or an error left unfinished is given up."""
        engine.client()
        if (change := inputs.pull(self.bench)) and self.task:
            self.tell(change)
        self.bench.warm_up()
        if fields["mode"]:
            self.store.checkpoints.delete_thread(self.log.session)
        task = Task(text=text, began_at=self.bench.head, **fields)
        event = TaskEvent(text=text, own_code=not task.mode)
        with self.log.database.transaction():
            self.log.append(task.key, "event", event)
            self.log.set_slot("task", task)
            self.log.entitle(" ".join(text[:200].split())[:80])
        self.task, self.output = task, output
        if output:
            _OUTPUTS[task.key] = output
        self.emit(event)

    def carry_on(self, cancelled: Callable[[], bool] = lambda: False) -> Result:
        task = self.task
        if task is None:
            raise SessionError("The session has no task yet. Give it one with `run` or `execute`.")
        if task.ending:
            self.bench.write_back()
            for note in self.bench.take_notes():
                self.tell(note)
            self._tell_undelivered()
        if task.ending or ((filed := self.inbox.open_in(self.log.session)) and not filed.decision):
            return self.result()

        def interrupted() -> bool:
            return self.interrupted or cancelled()

        work = Work(task, self.setup, self.crew, self._keeper, self._conversation, self.emit, interrupted)
        try:
            self.bench.write_back()
            ending = drive(work, self.store, self.output)
            # While it waits, the notes stay for the model to read with the cell's outcome.
            for note in self.bench.notes if ending.status == "waiting" else self.bench.take_notes():
                if note not in task.notes:
                    work.note(f"note {secrets.token_hex(4)}", note)
        except KeyboardInterrupt:
            # Or an approval that was cut short would stand in the way of every later task.
            self.give_up("interrupted")
            raise
        finally:
            work.save()
        if ending.status != "waiting":
            self._tell_undelivered()
            self._end(task, ending)
        elif filed := self.inbox.open_in(self.log.session):
            work.record(f"request {filed.request.id}", RequestEvent(request=filed.request))
        return self.result()

    def give_up(self, reason: str) -> None:
        """End the task where it stands, if it is unfinished. Its request can no longer be answered."""
        if self.task and not self.task.ending:
            self._end(self.task, Ending(status="stopped", stop_reason=reason))

    def result(self) -> Result:
        task, log, bench = self.task, self.log, self.bench
        assert task is not None
        filed = self.inbox.open_in(log.session)
        ending = task.ending or Ending(status="waiting", notes=task.notes, usage=task.spent.usage)
        files = bench.listing.files
        outcomes = [outcome for outcome in log.entries("outcome", Outcome, task.key) if outcome.cell]
        made = {change.path for outcome in outcomes if outcome.cell for change in outcome.cell.changes}
        earlier = bench.listing_at(task.began_at).files if made else files
        changes = compare(earlier, files) if made else []
        return Result(
            **self._with_undelivered(ending),
            session_id=log.session,
            pending=filed.request if filed else None,
            cells=[outcome.cell for outcome in outcomes if outcome.cell],
            files=Files(
                {
                    c.path: as_data(c.path, files[c.path], earlier.get(c.path), bench.blobs)
                    for c in changes
                    if c.kind != "deleted" and c.path in made
                },
                bench.blobs,
            ),
        )

    def undo(self, by: str | None = None) -> Cell:
        self.bench.write_back()
        step, state = self.bench.before_undo()
        code = fenced(clip(step.code, _UNDONE_CHARACTERS), "python")
        text = f"The user undid this cell. Variables and files are as they were before it.\n{code}"
        with self.bench.moving_to(state):
            told = self._record_note(text)
            entry = AuditEntry(event="undone", code_hash=code_hash(step.code), by=by or current_user())
            audit.record(self.log.database, self.log.session, entry)
        self.emit(told)
        for note in self.bench.take_notes():
            self.tell(note)
        if self.bench.folder and self.bench.folder.failure:
            raise FileError(f"The cell is undone in the session. {self.bench.folder.failure}")
        assert step.cell is not None
        return step.cell

    def define(self, variables: Mapping[str, JsonValue], seed: int | None) -> None:
        bench = self.bench
        box = bench.box_to_change()
        if not box.inspect("define", bench.equipment.limits.timeout, variables=variables, seed=seed):
            raise SandboxError("The sandbox could not take the variables. Raise its memory, or use a file.")
        with bench.moving_to(bench.keep(box.snapshot(), bench.state.step)):
            if variables:
                shown = "\n".join(f"{name} = {clip(repr(value), 200)}" for name, value in variables.items())
                self.tell(f"These variables are already defined:\n{clip(shown, 2000)}")

    def tell(self, text: str) -> None:
        """Tell the model, and the user's history, of something that happened between tasks."""
        self.emit(self._record_note(text))

    def fork(self) -> "Desk":
        """A copy with the same set-up, models and tools. It has no folder, and no task under way."""
        setup, kit = self.setup.model_copy(update={"folder": None}), self.bench.equipment
        with self.log.database.transaction():
            log = self.store.fork(self.log.session)
            log.set_slot("setup", setup)
            if self.task and not self.task.ending:
                ending = Ending(status="stopped", stop_reason="forked")
                log.set_slot("task", self.task.model_copy(update={"ending": ending}))
            return Desk(self.store, log, setup, self.crew, dict(kit.tools), kit.pool)

    def emit(self, event: Event) -> None:
        for listener in list(self.listeners):
            listener(event)

    def _tell_undelivered(self) -> None:
        if self.bench.folder and self.bench.folder.failure:
            self.tell(self.bench.folder.failure)

    def _with_undelivered(self, ending: Ending) -> dict[str, Any]:
        """The fields of a result. A task is not done while its changes have yet to reach the folder."""
        folder = self.bench.folder
        if not folder or not folder.failure:
            return dict(ending)
        stopped = {} if ending.status == "waiting" else {"status": "stopped", "stop_reason": "undelivered"}
        return {
            **dict(ending),
            **stopped,
            "undelivered": folder.undelivered,
            "notes": [*ending.notes, folder.failure],
        }

    def _record_note(self, text: str) -> NoteEvent:
        key, event = f"told {secrets.token_hex(6)}", NoteEvent(text=text)
        self.log.append(f"{key}/shown", "event", event)
        self._conversation.say(key, text)
        return event

    def _end(self, task: Task, ending: Ending) -> None:
        ending = ending.model_copy(update={"notes": task.notes, "usage": task.spent.usage})
        with self.log.database.transaction():
            self.inbox.close(self.log.session)
            self.log.set_slot("task", task.model_copy(update={"ending": ending}))
            brief = Result(**self._with_undelivered(ending), session_id=self.log.session)
            self.log.append(f"{task.key}/result", "event", ResultEvent(result=brief))
        task.ending = ending

    def _set_policy(self, policy: Policy) -> None:
        self.configure(policy=policy)
