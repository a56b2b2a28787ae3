"""The inside of an open session: its parts, and starting and carrying on its tasks, one thing at a time."""

import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from weakref import WeakValueDictionary

from pydantic import BaseModel, JsonValue

from codeact.backends.base import Backend
from codeact.backends.docker import engine
from codeact.errors import FileError, SandboxError, SessionError
from codeact.gate.gate import Gate
from codeact.gate.inbox import Inbox
from codeact.gate.policy import Policy
from codeact.gate.session_records import SessionRecords
from codeact.gate.tool_journal import ASK_USER
from codeact.modes.context import TaskContext
from codeact.prompts import input_files
from codeact.prompts.conversation import Conversation
from codeact.runtime.cell import Cell, clip
from codeact.runtime.host_tools import Tool
from codeact.runtime.manifest import compare
from codeact.runtime.pool import Pool
from codeact.session.driver import drive
from codeact.settings import current_user
from codeact.store import audit
from codeact.store.audit import AuditEntry, code_hash
from codeact.store.log import Log
from codeact.store.states import Outcome
from codeact.store.store import Store
from codeact.tasks.config import SessionConfig
from codeact.tasks.events import Event, Listener, NoteEvent, RequestEvent, ResultEvent, TaskEvent
from codeact.tasks.model_set import ModelSet
from codeact.tasks.results import Files, Result, Task, TaskOutcome
from codeact.text import fenced
from codeact.workspace import inputs
from codeact.workspace.hazards import as_data
from codeact.workspace.workspace import SandboxSpec, Workspace

_UNDONE_CHARACTERS = 500
# A class cannot be stored, but a task that is opened again in this process can still have it.
_OUTPUTS: WeakValueDictionary[str, type[BaseModel]] = WeakValueDictionary()


class SessionCore:
    def __init__(
        self,
        store: Store,
        log: Log,
        setup: SessionConfig,
        models: ModelSet,
        tools: dict[str, Tool],
        pool: Pool | None,
        backend: Backend,
    ) -> None:
        self.store, self.log, self.setup, self.models = store, log, setup, models
        self.inbox = Inbox(store.database)
        kit = SandboxSpec(
            setup.limits, setup.image, pool, {**tools, ASK_USER.name: ASK_USER}, setup.mounts, backend
        )
        self.workspace = workspace = Workspace(log, store.blobs(log.session), kit, setup.folder)
        workspace.remount(inputs.oversized(workspace))
        self._gate = Gate(workspace, SessionRecords(log), setup.policy, on_policy=self._set_policy)
        self._conversation = Conversation(log, recap=lambda: input_files.recap(workspace))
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
        self.workspace.close()

    def configure(self, **changes: object) -> None:
        setup = SessionConfig(**{**dict(self.setup), **changes})
        self.log.set_slot("setup", setup)
        self.setup = setup

    def begin(self, text: str, output: type[BaseModel] | None = None, **fields: Any) -> None:
        """Start a task. One that a crash or an error left unfinished is given up."""
        engine.client()
        if (change := inputs.pull(self.workspace)) and self.task:
            self.add_note(change)
        self.workspace.warm_up()
        if fields["mode"]:
            self.store.checkpoints.delete_thread(self.log.session)
        task = Task(text=text, began_at=self.workspace.head, **fields)
        event = TaskEvent(text=text, own_code=not task.mode)
        with self.log.database.transaction():
            self.log.append(task.key, "event", event)
            self.log.set_slot("task", task)
            self.log.set_title(" ".join(text[:200].split())[:80])
        self.task, self.output = task, output
        if output:
            _OUTPUTS[task.key] = output
        self.emit(event)

    def resume_task(self, cancelled: Callable[[], bool] = lambda: False) -> Result:
        task = self.task
        if task is None:
            raise SessionError("The session has no task yet. Give it one with `run` or `execute`.")
        if task.ending:
            self.workspace.write_back()
            for note in self.workspace.take_notes():
                self.add_note(note)
            self._tell_undelivered()
        if task.ending or ((filed := self.inbox.open_in(self.log.session)) and not filed.decision):
            return self.result()

        def interrupted() -> bool:
            return self.interrupted or cancelled()

        context = TaskContext(
            task,
            self.setup,
            self.models,
            self.workspace,
            self._gate,
            self._conversation,
            self.emit,
            interrupted,
        )
        try:
            self.workspace.write_back()
            ending = drive(context, self.store, self.output)
            # While it waits, the notes stay for the model to read with the cell's outcome.
            for note in self.workspace.notes if ending.status == "waiting" else self.workspace.take_notes():
                if note not in task.notes:
                    context.note(f"note {secrets.token_hex(4)}", note)
        except KeyboardInterrupt:
            # Or an approval that was cut short would stand in the way of every later task.
            self.abandon_task("interrupted")
            raise
        finally:
            context.save()
        if ending.status != "waiting":
            self._tell_undelivered()
            self._end(task, ending)
        elif filed := self.inbox.open_in(self.log.session):
            context.record(f"request {filed.request.id}", RequestEvent(request=filed.request))
        return self.result()

    def abandon_task(self, reason: str) -> None:
        """End the task where it stands, if it is unfinished. Its request can no longer be answered."""
        if self.task and not self.task.ending:
            asked = self.inbox.open_in(self.log.session)
            self._end(self.task, TaskOutcome(status="stopped", stop_reason=reason))
            if asked:
                self.workspace.roll_back()

    def result(self) -> Result:
        task, log, workspace = self.task, self.log, self.workspace
        assert task is not None
        filed = self.inbox.open_in(log.session)
        ending = task.ending or TaskOutcome(status="waiting", notes=task.notes, usage=task.spent.usage)
        files = workspace.listing.files
        outcomes = [outcome for outcome in log.entries("outcome", Outcome, task.key) if outcome.cell]
        made = {change.path for outcome in outcomes if outcome.cell for change in outcome.cell.changes}
        earlier = workspace.listing_at(task.began_at).files if made else files
        changes = compare(earlier, files) if made else []
        return Result(
            **self._with_undelivered(ending),
            session_id=log.session,
            pending=filed.request if filed else None,
            cells=[outcome.cell for outcome in outcomes if outcome.cell],
            files=Files(
                {
                    c.path: as_data(c.path, files[c.path], earlier.get(c.path), workspace.blobs)
                    for c in changes
                    if c.kind != "deleted" and c.path in made
                },
                workspace.blobs,
            ),
        )

    def undo(self, by: str | None = None) -> Cell:
        self.workspace.write_back()
        step, state = self.workspace.before_undo()
        code = fenced(clip(step.code, _UNDONE_CHARACTERS), "python")
        text = f"The user undid this cell. Variables and files are as they were before it.\n{code}"
        with self.workspace.moving_to(state):
            told = self._record_note(text)
            entry = AuditEntry(event="undone", code_hash=code_hash(step.code), by=by or current_user())
            audit.record(self.log.database, self.log.session, entry)
        self.emit(told)
        for note in self.workspace.take_notes():
            self.add_note(note)
        if self.workspace.folder and self.workspace.folder.failure:
            raise FileError(f"The cell is undone in the session. {self.workspace.folder.failure}")
        assert step.cell is not None
        return step.cell

    def define(self, variables: Mapping[str, JsonValue], seed: int | None) -> None:
        workspace = self.workspace
        box = workspace.sandbox_for_cell()
        if not box.inspect("define", workspace.spec.limits.timeout, variables=variables, seed=seed):
            raise SandboxError("The sandbox could not take the variables. Raise its memory, or use a file.")
        with workspace.moving_to(workspace.keep(box.snapshot(), workspace.state.step)):
            if variables:
                shown = "\n".join(f"{name} = {clip(repr(value), 200)}" for name, value in variables.items())
                self.add_note(f"These variables are already defined:\n{clip(shown, 2000)}")

    def add_note(self, text: str) -> None:
        """Tell the model, and the user's history, of something that happened between tasks."""
        self.emit(self._record_note(text))

    def fork(self) -> "SessionCore":
        """A copy with the same set-up, models and tools. It has no folder, and no task under way."""
        setup, kit = self.setup.model_copy(update={"folder": None}), self.workspace.spec
        with self.log.database.transaction():
            log = self.store.fork(self.log.session)
            log.set_slot("setup", setup)
            if self.task and not self.task.ending:
                ending = TaskOutcome(status="stopped", stop_reason="forked")
                log.set_slot("task", self.task.model_copy(update={"ending": ending}))
            return SessionCore(self.store, log, setup, self.models, dict(kit.tools), kit.pool, kit.backend)

    def emit(self, event: Event) -> None:
        for listener in list(self.listeners):
            listener(event)

    def _tell_undelivered(self) -> None:
        if self.workspace.folder and self.workspace.folder.failure:
            self.add_note(self.workspace.folder.failure)

    def _with_undelivered(self, ending: TaskOutcome) -> dict[str, Any]:
        """The fields of a result. A task is not done while its changes have yet to reach the folder."""
        folder = self.workspace.folder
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

    def _end(self, task: Task, ending: TaskOutcome) -> None:
        ending = ending.model_copy(update={"notes": task.notes, "usage": task.spent.usage})
        with self.log.database.transaction():
            self.inbox.close(self.log.session)
            self.log.set_slot("task", task.model_copy(update={"ending": ending}))
            describe_new_inputs = Result(**self._with_undelivered(ending), session_id=self.log.session)
            self.log.append(f"{task.key}/result", "event", ResultEvent(result=describe_new_inputs))
        task.ending = ending

    def _set_policy(self, policy: Policy) -> None:
        self.configure(policy=policy)
