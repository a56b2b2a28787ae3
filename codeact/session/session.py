"""`Session`: a conversation with its variables and files. It is stored, and outlives its process."""

import secrets
import tempfile
import threading
import time
import warnings
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self, get_args
from weakref import WeakValueDictionary

from pydantic import BaseModel, JsonValue

from codeact import tracing
from codeact.analyst.answers.attempts import Attempts
from codeact.analyst.office.formats import OFFICE_FORMATS
from codeact.analyst.recipes.recipe import Replay
from codeact.analyst.recipes.saving import SavedRecipe, Trial, make_recipe
from codeact.analyst.tables.loading import Tables
from codeact.errors import FileError, RequestError, SessionError, StoreError, UsageError
from codeact.gate.gate import Gate
from codeact.gate.inbox import Inbox
from codeact.gate.policy import FindingKind, Policy
from codeact.gate.requests import DecisionType, Request
from codeact.gate.session_records import SessionRecords
from codeact.gate.tool_journal import ASK_USER
from codeact.messages import Message
from codeact.models.parsing.structured import describe_schema
from codeact.modes.context import TaskContext
from codeact.modes.prompts.conversation import Conversation
from codeact.modes.tasks.config import Mode, SessionConfig
from codeact.modes.tasks.events import (
    CodeEvent,
    Event,
    Listener,
    NoteEvent,
    RequestEvent,
    ResultEvent,
    StatusEvent,
    TaskEvent,
)
from codeact.modes.tasks.model_set import ModelSet
from codeact.modes.tasks.results import Files, Result, Task, TaskOutcome
from codeact.runtime import sources
from codeact.runtime.backends.base import Backend
from codeact.runtime.backends.docker import engine
from codeact.runtime.cell import Cell, clip
from codeact.runtime.host_tools import Tool
from codeact.runtime.manifest import Tree, chunks_of, files_of
from codeact.runtime.pool import Pool
from codeact.runtime.sandbox import check_code
from codeact.runtime.sources import PathLike, Paths
from codeact.runtime.spare import Spare
from codeact.session import origins
from codeact.session.driver import drive
from codeact.session.stored import StoredSession
from codeact.session.streams import Producer, aiterate, deferring_results, iterate
from codeact.session.task_result import brief_result, full_result, task_notes
from codeact.settings import current_user
from codeact.store import audit
from codeact.store.audit import AuditEntry, code_hash
from codeact.store.log import Log
from codeact.store.store import SessionLock, Store
from codeact.text import fenced, one_line
from codeact.threads import in_thread
from codeact.values import Value
from codeact.workspace import inputs, mounts, shared_folder, versions
from codeact.workspace.workspace import SandboxSpec, Workspace

Output = type[BaseModel] | None
Plan = Sequence[str] | None

_POLL_SECONDS = 0.1
_UNDONE_CHARACTERS = 500
_CLIENT_INSTRUCTIONS = "client instructions"
# A class cannot be stored, but a task that is opened again in this process can still have it.
_OUTPUTS: WeakValueDictionary[str, type[BaseModel]] = WeakValueDictionary()


class _ClientInstructions(Value):
    text: str = ""


class Session:
    """A conversation with its variables and files, made by `Agent.session` and `Agent.open`.

    It does one thing at a time. Any thread may `interrupt` it.
    """

    def __init__(
        self,
        store: Store,
        log: Log,
        lock: SessionLock,
        setup: SessionConfig,
        models: ModelSet,
        tools: Mapping[str, Tool],
        pool: Pool | None,
        backend: Backend,
        on_request: Callable[[Request], object] | None,
    ) -> None:
        self.id, self.log = log.session, log
        #: Internal. What the store holds of this session.
        self.stored = StoredSession(store, log)
        #: Internal. Called before each cell, and before each step that leads to one. It refuses by raising.
        self.before_code: Callable[[], None] = lambda: None
        self._store, self._lock, self._inbox = store, lock, Inbox(store.database)
        self._setup, self._models, self._on_request = setup, models, on_request
        tools = {**tools, ASK_USER.name: ASK_USER}
        spec = SandboxSpec(
            setup.limits, setup.image, pool, tools, setup.mounts, backend, self._report_reading
        )
        self._workspace = workspace = Workspace(log, store.blobs(log.session), spec, setup.folder)
        workspace.remount(inputs.oversized(workspace))
        self._gate = Gate(
            workspace,
            SessionRecords(log),
            setup.policy,
            OFFICE_FORMATS,
            on_policy=lambda new: self._configure(policy=new),
        )
        self._conversation = Conversation(log, recap=Tables(workspace).recap)
        self._task = self.stored.task
        self._output = _OUTPUTS.get(self._task.key) if self._task else None
        self._listeners: list[Listener] = []
        self._busy = threading.Lock()
        self._busy_thread: int | None = None
        self._interrupt, self._keep_first = threading.Event(), threading.Event()
        self._interrupt_checks: list[tuple[int, Callable[[], bool]]] = []
        self._closed = False
        self._for_next_fork: Spare | None = None

    # Tasks

    def run(
        self, task: str, plan: Plan = None, output: Output = None, *, attempts: int | None = None
    ) -> Result:
        """Work on a task until it is done, waits for a person, or is stopped. `attempts` is for this task alone."""
        self._check_task(task, plan, output)
        most = (self._setup if attempts is None else SessionConfig(model="", attempts=attempts)).attempts
        text, shape = task.encode(errors="replace").decode(), describe_schema(output) if output else None
        return self._work(
            lambda: self._begin(text, self.mode, output, plan=plan, output_shape=shape, attempts=most)
        )

    async def arun(self, task: str, plan: Plan = None, output: Output = None) -> Result:
        """`run`, for async code. Cancelling it interrupts the task."""
        cancelled = threading.Event()

        def run() -> Result:
            with self.interrupted_by(cancelled.is_set):
                return self.run(task, plan, output)

        return await in_thread(run, cancelled.set)

    def stream(self, task: str, plan: Plan = None, output: Output = None) -> Iterator[Event]:
        """The task's events, ending with its result. Leaving the loop early interrupts the task."""
        return iterate(self._producer(task, plan, output))

    def astream(self, task: str, plan: Plan = None, output: Output = None) -> AsyncIterator[Event]:
        """`stream`, for async code."""
        return aiterate(self._producer(task, plan, output))

    def execute(self, code: str) -> Result:
        """Run the caller's own code, through the same gate. The answer is what it printed."""
        check_code(code)
        return self._work(lambda: self._begin(code, mode=None))

    def replay(
        self,
        recipe: PathLike,
        files: Paths | Mapping[str, Paths] = (),
        *,
        parameters: Mapping[str, Any] | None = None,
        force: bool = False,
        repair: bool = False,
    ) -> Result:
        """Run a recipe on this session's inputs and `files`. The keywords are those of `codeact.replay`.

        Where the files do not fit, the result is `stopped` with the reason `mismatch`, and a note names the cause.
        """
        from codeact.analyst.recipes.file_format import read_recipe

        given = read_recipe(recipe).with_parameters(parameters or {})
        self.stored.add_source(recipe)
        if isinstance(files, Mapping):
            roles = {role: tuple(self.add(paths)) for role, paths in files.items()}
        else:
            roles = {"": tuple(self.add(files or ()))}
        preferred = roles.pop("", ())
        run = Replay(recipe=given, roles=roles, preferred=preferred, force=force, repair=repair)
        return self.run_replay(run, Message("Replay {name}", name=Path(recipe).name))

    def run_replay(self, run: Replay, title: str) -> Result:
        """Internal. Run a recipe that has been read."""
        return self._work(lambda: self._begin(title, mode=None, replay=self.log.keep(run)))

    def interrupt(self) -> None:
        """Stop the cell or the model. The task's result is `stopped`, and the session goes on."""
        self._interrupt.set()

    def keep_first_answer(self) -> None:
        """Stop checking the running task's first answer, which then stands unchecked. Any thread may call this."""
        self._keep_first.set()

    @contextmanager
    def interrupted_by(self, stop: Callable[[], bool]) -> Iterator[None]:
        """Internal. Work that this thread does within the block is interrupted once `stop` returns true.

        Unlike `interrupt`, this also counts if it comes before the work has begun.
        """
        self._interrupt_checks.append(check := (threading.get_ident(), stop))
        try:
            yield
        finally:
            self._interrupt_checks.remove(check)

    def cancel(self) -> None:
        """Give up the task that waits or was cut short, with its request. Committed cells stay."""
        with self._exclusive():
            self._abandon_task("cancelled")

    # Requests

    @property
    def pending(self) -> Request | None:
        """The request that waits for an answer, if one does."""
        return self.stored.pending

    def approve(self, id: str, *, remember: bool = False, by: str | None = None) -> Result:
        """Approve a request, and go on. `remember` allows its kinds of finding for the rest of the session."""
        return self._work(lambda: self.decide(id, "approve", by=by, remember=remember), new_task=False)

    def edit(self, id: str, code: str, *, by: str | None = None) -> Result:
        """Replace the request's code, which then passes the gate again."""
        return self._work(lambda: self.decide(id, "edit", code, by=by), new_task=False)

    def reject(self, id: str, reason: str = "", *, by: str | None = None) -> Result:
        """Reject a request, and go on. The model is told, with the reason."""
        return self._work(lambda: self.decide(id, "reject", reason, by=by), new_task=False)

    def respond(self, id: str, text: str, *, by: str | None = None) -> Result:
        """Answer a question, or reply in words instead of approving."""
        return self._work(lambda: self.decide(id, "respond", text, by=by), new_task=False)

    def decide(
        self, id: str, answer: DecisionType, text: str = "", *, by: str | None = None, remember: bool = False
    ) -> None:
        """Internal. Record a decision on one of this session's requests. `wait` acts on it."""
        if (owner := self._inbox.get(id).request.session_id) != self.id:
            raise RequestError(
                Message("Request {id} belongs to session {owner}, not to this one.", id=id, owner=owner)
            )
        if answer != "reject":
            self.before_code()
        self._inbox.decide(id, answer, text, by=by, remember=remember)

    def wait(self, timeout: float | None = None) -> Result:
        """Wait for a decision made elsewhere, and go on. After `timeout` seconds the result is still `waiting`.

        With nothing pending, this finishes a task that a crash or an error cut short, or gives the latest result.
        """
        if not isinstance(timeout, int | float | None):
            raise UsageError(Message("`timeout` is a number of seconds, not {timeout!r}.", timeout=timeout))
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)

        def until_answered() -> None:
            while self.pending and not self._is_interrupted() and (left := deadline - time.monotonic()) > 0:
                time.sleep(min(left, _POLL_SECONDS))

        return self._work(until_answered, new_task=False)

    @property
    def missing(self) -> list[str]:
        """What the unfinished task needs that this agent was not given: objects, and URLs with passwords."""
        models = self._models.missing if not self._task or self._task.mode else []
        given = self._workspace.spec.tools
        tools = [Message("tool {name}", name=name) for name in self._setup.tools if name not in given]
        return [*models, *tools, *(what for tool in given.values() for what in tool.missing)]

    # State

    def add(self, path: Paths) -> list[str]:
        """Copy in a file or folder as an input. Returns the paths at which cells find it."""
        with self._exclusive(idle=True):
            found = sources.gather(path, self._workspace.note_once)
            origins.record(self.log, {name: s.place for name, s in found.items() if not s.is_directory})
            added = inputs.add(self._workspace, found)
            shared_folder.shadow(self._workspace, added)
            return added

    def keep_edit(self, path: str) -> str | None:
        """Internal. If a cell wrote this file, copy it to a spare name, and return that."""
        with self._exclusive(idle=True):
            return versions.keep_edit(self._workspace, path)

    def pull_shared_folder(self, folder: PathLike) -> list[str]:
        """Internal. Bring the copies of a shared folder's files up to date. Returns what the user should be told."""
        with self._exclusive(idle=True):
            change, notes = shared_folder.pull(self._workspace, folder)
            for text in [change, *notes] if change and self._task else notes:
                self._add_note(text)
            return notes

    @property
    def has_shared_folder(self) -> bool:
        """Internal. Whether `pull_shared_folder` has been called for it."""
        return self.stored.has_label(shared_folder.SLOT)

    def define(self, variables: Mapping[str, JsonValue], seed: int | None = None) -> None:
        """Set variables from JSON data, and tell the model of them. `seed` seeds the random generators."""
        with self._exclusive(idle=True):
            shown = "\n".join(f"{name} = {clip(repr(v), 200)}" for name, v in variables.items())
            told = Message("These variables are already defined:\n{shown}", shown=clip(shown, 2000))
            Tables(self._workspace).define(
                variables, seed, lambda: self._add_note(told) if variables else None
            )

    def refresh(self) -> None:
        """Take in what has changed in the session's folder and mounts, as each task does first."""
        with self._exclusive(idle=True):
            for change in self._pull():
                self._add_note(change)

    @property
    def tools(self) -> list[Tool]:
        """Internal. The host tools that it was given."""
        return [tool for tool in self._workspace.spec.tools.values() if tool is not ASK_USER]

    def read(self, path: PathLike) -> bytes:
        """A file's bytes, as of the last committed cell."""
        return self._workspace.read(path)

    @property
    def files(self) -> Files:
        """Each path in the workspace, to its bytes."""
        return Files(files_of(self._workspace.listing.files), self._workspace.blobs)

    @property
    def inputs(self) -> list[str]:
        """The user's files, as cells name them."""
        return [*self._workspace.listing.inputs, *(f"/data/{name}" for name in self._workspace.mounts)]

    @property
    def variables(self) -> dict[str, str]:
        """Each variable, with a few words on it."""
        namespace = self._workspace.state.namespace
        return {
            **namespace.variables,
            **{name: Message("not saved: {why}", why=why) for name, why in namespace.skipped.items()},
        }

    @property
    def has_unsaved_variables(self) -> bool:
        """Internal. Whether closing it would lose a variable."""
        return bool(self._workspace.state.namespace.skipped)

    @property
    def folder(self) -> Path | None:
        """The folder to which committed changes are written, if there is one."""
        return self._setup.folder

    @property
    def mode(self) -> Mode:
        """The mode of the next task."""
        return self._setup.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        with self._exclusive():
            self._configure(mode=mode)

    def tell(self, text: str) -> None:
        """Internal. Tell the model something before its next task."""
        with self._exclusive(idle=True):
            self._add_note(text)

    def set_client_instructions(self, text: str) -> None:
        """Internal. Put a chat client's system prompt after the agent's instructions, in place of its earlier one."""
        with self._exclusive():
            self.log.set_slot(_CLIENT_INSTRUCTIONS, _ClientInstructions(text=text))

    def add_label(self, name: str) -> None:
        """Internal. Store a label with the session, by which a front end knows it again."""
        self.log.set_slot(name, Value())

    def undo(self, *, by: str | None = None) -> Cell:
        """Go back one cell, variables and files together. Returns the cell."""
        with self._exclusive(idle=True):
            workspace = self._workspace
            workspace.write_back()
            step, state = workspace.before_undo()
            code = fenced(clip(step.code, _UNDONE_CHARACTERS), "python")
            text = Message(
                "The user undid this cell. Variables and files are as they were before it.\n{code}", code=code
            )
            with workspace.moving_to(state):
                note = self._store_note(text)
                entry = AuditEntry(event="undone", code_hash=code_hash(step.code), by=by or current_user())
                audit.record(self.log.database, self.id, entry)
            self._emit(note)
            self._add_workspace_notes()
            if workspace.folder and workspace.folder.failure:
                raise FileError(
                    Message("The cell is undone in the session. {failure}", failure=workspace.folder.failure)
                )
            assert step.cell is not None
            return step.cell

    def fork(self) -> "Session":
        """An independent session from the last committed cell, set up as this one is now, but with no folder."""
        store, spec = self._store, self._workspace.spec
        with self._exclusive(), ExitStack() as on_failure:
            setup = self._setup.model_copy(update={"folder": None})
            with store.database.transaction():
                log = store.fork(self.id)
                log.set_slot("setup", setup)
                if self._task and not self._task.ending:
                    ending = TaskOutcome(status="stopped", stop_reason="forked")
                    log.set_slot("task", self._task.model_copy(update={"ending": ending}))
                lock = store.lock(log.session)
                on_failure.callback(lock.release)
                fork = Session(
                    store,
                    log,
                    lock,
                    setup,
                    self._models,
                    spec.tools,
                    spec.pool,
                    spec.backend,
                    self._on_request,
                )
            on_failure.pop_all()
            # Who forks once tends to fork again.
            fork.use_spare(self._for_next_fork)
            self._for_next_fork = self._workspace.new_spare()
        return fork

    def use_spare(self, spare: Spare | None) -> None:
        """Internal. Take over a container that was started ahead."""
        self._workspace.spare = spare

    def history(self) -> list[Event]:
        """The stored events, the oldest first."""
        return list(self.stored.history())

    def audit(self) -> list[AuditEntry]:
        """The audit log, the oldest entry first."""
        return self.stored.audit()

    def to_notebook(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the tasks, cells and answers as a Jupyter notebook, without undone cells.

        A file that exists is replaced only with `overwrite`, and an input never is.
        """
        from codeact.session.export import write_notebook

        return write_notebook(self.stored, path, overwrite)

    def report(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the questions, answers, tables, charts and code as a report. The suffix chooses the format.

        It is `.html`, `.docx` or `.xlsx`. A file that exists is replaced only with `overwrite`, and an input never is.
        """
        from codeact.session.export import write_report

        return write_report(self.stored, path, overwrite)

    def save_recipe(self, path: PathLike, *, overwrite: bool = False) -> SavedRecipe:
        """Write the session's work as a recipe. It is replayed once, with a warning if that gives other results.

        A file that exists is replaced only with `overwrite`, and an input never is.
        """
        from codeact.session.export import recipe_file

        file = recipe_file(self.stored, path, overwrite)
        text, reproduced, notes = self.recipe_text()
        if not reproduced:
            warnings.warn(notes[0], stacklevel=2)
        return SavedRecipe(path=file.write([text.encode()]), reproduced=reproduced, notes=notes)

    def recipe_text(self) -> tuple[str, bool, list[str]]:
        """Internal. The recipe's file, whether a replay gave the same results, and what the user should know."""
        from codeact.analyst.recipes.file_format import recipe_text

        with self._exclusive():
            self.before_code()
            recipe, reproduced, notes = make_recipe(self._workspace, self._setup.tools, self._trial)
        return recipe_text(recipe), reproduced, notes

    @contextmanager
    def _trial(self, files: Tree) -> Iterator[Trial]:
        """A session that is thrown away. It has no folder, tools or network, so nobody need be asked."""
        changes = {
            "policy": Policy(ask="never", allow=get_args(FindingKind)),
            "limits": self._setup.limits.model_copy(update={"network": False}),
            "mounts": self._workspace.mounts,
            "folder": None,
        }
        setup, spec = self._setup.model_copy(update=changes), self._workspace.spec
        with tempfile.TemporaryDirectory(prefix="codeact-recipe-") as home:
            log = (store := Store(Path(home))).create()
            with Session(
                store, log, store.lock(log.session), setup, self._models, {}, None, spec.backend, None
            ) as trial:
                trial._workspace.warm_up()
                for chunk in chunks_of(files):
                    trial._workspace.blobs.put(self._workspace.blobs.get(chunk))
                trial._workspace.add_inputs(files, {}, files)
                yield Trial(trial._workspace, partial(trial.run_replay, title="Trial"))

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Give `listener` every event within the block, on the thread that does the work."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def close(self) -> None:
        """End the container, after stopping any work on another thread. The session stays stored."""
        try:
            self._closed = True
            if self._busy_thread != threading.get_ident():
                with self._busy:
                    pass
            self._workspace.close()
            if self._for_next_fork:
                self._for_next_fork.close()
            if self._workspace.rolled_back and self._lock.held:
                # `prune` frees what this cannot.
                with suppress(StoreError):
                    self._store.free_unreferenced(self.id)
        finally:
            self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    # Running a task

    def _check_task(self, task: str, plan: Plan, output: Output) -> None:
        if not isinstance(task, str) or not task.strip():
            raise UsageError(Message("The task is empty. Say in words what to do."))
        if output is not None and not (isinstance(output, type) and issubclass(output, BaseModel)):
            raise UsageError(Message("`output` is a pydantic class, not {output!r}.", output=output))
        if plan is not None and (
            isinstance(plan, str) or not plan or not all(isinstance(s, str) and s.strip() for s in plan)
        ):
            raise UsageError(Message("`plan` is a list of one or more steps, each in words."))
        if plan is not None and self.mode not in ("plan", "replan", "auto"):
            raise UsageError(
                Message("A plan needs the mode plan, replan or auto, not {mode}.", mode=self.mode)
            )
        if missing := self._models.missing:
            raise SessionError(
                Message(
                    "Session {id} had its {missing} as an object. Give it to `Agent` again.",
                    id=self.id,
                    missing=missing[0],
                )
            )

    def _producer(self, task: str, plan: Plan, output: Output) -> Producer:
        # Bad arguments raise at the call, not at the first event.
        self._check_task(task, plan, output)

        def produce(listener: Listener, stop: Callable[[], bool]) -> None:
            with deferring_results(listener) as relay, self.listening(relay), self.interrupted_by(stop):
                self.run(task, plan, output)

        return produce

    def _work(self, first: Callable[[], None], new_task: bool = True) -> Result:
        """Do `first` and go on with the task, for as long as `on_request` answers its requests."""
        with self._exclusive(idle=new_task):
            first()
            result, is_new = self._advance(new_task)

        def ask(request: Request) -> Result | None:
            nonlocal is_new
            if not is_new or not self._on_request:
                return None
            self._on_request(request)
            if self._closed or self.pending == request:
                return None
            with self._exclusive():
                result, is_new = self._advance(new_task=False)
            return result

        result = answer_requests(result, ask)
        self._emit(ResultEvent(result=result))
        return result

    def _begin(self, text: str, mode: Mode | None, output: Output = None, **fields: Any) -> None:
        """Store a new task. One that a crash or an error left unfinished is given up."""
        self.before_code()
        engine.client()
        changes = self._pull()
        self._workspace.warm_up()
        if mode:
            self._store.checkpoints.delete_thread(self.id)
        task = Task(text=text, mode=mode, began_at=self._workspace.head, **fields)
        event = TaskEvent(text=text, own_code=not mode and not task.replay)
        with self.log.database.transaction():
            self.log.append(task.key, "event", event)
            for number, change in enumerate(changes):
                self.log.append(f"{task.key}/changed {number}", "event", NoteEvent(text=change))
                self._conversation.say(f"{task.key}/changed {number}/told", change)
            self.log.set_slot("task", task)
            self.log.set_title(" ".join(text[:200].split())[:80])
        self._task, self._output = task, output
        if output:
            _OUTPUTS[task.key] = output
        self._emit(event)
        for change in changes:
            self._emit(NoteEvent(text=change))

    def _advance(self, new_task: bool) -> tuple[Result, bool]:
        """Take the task as far as it goes. Returns its result, and whether a request in that is new."""
        if (task := self._task) is None:
            raise SessionError(Message("The session has no task yet. Give it one with `run` or `execute`."))
        # An answer that comes just after this is left to the next call, which checks what is missing.
        was_waiting = self.pending is not None
        if task.ending:
            self._workspace.write_back()
            self._add_workspace_notes()
            self._note_folder_failure()
        elif not was_waiting:
            if not new_task and self.missing:
                raise SessionError(
                    Message(
                        "To go on, session {id} needs its {missing}. Give that to `Agent`, open the session and "
                        "call `wait`. Any decision is recorded.",
                        id=self.id,
                        missing=", ".join(self.missing),
                    )
                )
            if not new_task:
                mounts.note_late_changes(self._workspace)
            asked = self.stored.open_request
            if not new_task and not (asked and asked.decision and asked.decision.type == "reject"):
                self.before_code()
            self._run_traced(task)
        asked = self.stored.open_request
        return full_result(task, self._workspace, asked.request if asked else None), not was_waiting

    def _run_traced(self, task: Task) -> None:
        """Run the task's mode as one span. After a wait for a person, the task goes on in another."""
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.provider.name": "codeact",
            "gen_ai.agent.name": "codeact",
            "gen_ai.conversation.id": self.id,
            "codeact.task.mode": task.mode,
        }
        with tracing.span("invoke_agent codeact", attributes) as span:
            span.content({"gen_ai.input.messages": [tracing.message("user", task.text)]})
            self._run_mode(task)
            ending = task.ending or TaskOutcome(status="waiting")
            span.set({"codeact.task.status": ending.status, "codeact.task.stop_reason": ending.stop_reason})
            if ending.answer:
                answer = tracing.message("assistant", ending.answer) | {"finish_reason": "stop"}
                span.content({"gen_ai.output.messages": [answer]})

    def _run_mode(self, task: Task) -> None:
        """Run the task's mode until it ends or waits for a person."""
        workspace = self._workspace
        client = self.log.slot(_CLIENT_INSTRUCTIONS, _ClientInstructions) or _ClientInstructions()
        instructions = "\n".join(filter(None, (self._setup.instructions, client.text)))
        context = TaskContext(
            task,
            self._setup.model_copy(update={"instructions": instructions}),
            self._models,
            workspace,
            self._gate,
            self._conversation,
            self._emit,
            self._is_interrupted,
        )
        try:
            workspace.write_back()
            if task.attempts > 1:
                ending = Attempts(context, self._store, self._output, self._keep_first).run()
            else:
                ending = drive(context, self._store, self._output)
            # While it waits, the notes stay for the model to read with the cell's outcome.
            for note in workspace.notes if ending.status == "waiting" else workspace.take_notes():
                if note not in task_notes(task, self.log):
                    context.note(f"note {secrets.token_hex(4)}", note)
        except KeyboardInterrupt:
            # Or an approval that was cut short would block every later task.
            self._abandon_task("interrupted")
            raise
        finally:
            context.save()
        if ending.status != "waiting":
            self._note_folder_failure()
            self._end_task(task, ending)
        elif asked := self.stored.open_request:
            context.record(Message("request {id}", id=asked.request.id), RequestEvent(request=asked.request))

    def _end_task(self, task: Task, ending: TaskOutcome) -> None:
        ending = ending.model_copy(update={"notes": task_notes(task, self.log), "usage": task.spent.usage})
        with self.log.database.transaction():
            self._inbox.close(self.id)
            self.log.set_slot("task", task.model_copy(update={"ending": ending}))
            event = ResultEvent(result=brief_result(ending, self._workspace))
            self.log.append(f"{task.key}/result", "event", event)
        task.ending = ending

    def _abandon_task(self, reason: str) -> None:
        """End the task, if it is unfinished. Its request can no longer be answered."""
        if self._task and not self._task.ending:
            asked = self.stored.open_request
            self._end_task(self._task, TaskOutcome(status="stopped", stop_reason=reason))
            if asked:
                self._workspace.roll_back()

    # One thing at a time

    @contextmanager
    def _exclusive(self, idle: bool = False) -> Iterator[None]:
        """Keep other threads out. With `idle`, no request may be open: one holds for the state it was made in."""
        if self._closed:
            raise SessionError(
                Message("Session {id} is closed. Open it again with `agent.open`.", id=self.id)
            )
        if not self._busy.acquire(blocking=False):
            raise SessionError(Message("Session {id} is busy. Wait for it, or call `interrupt`.", id=self.id))
        try:
            self._busy_thread = threading.get_ident()
            self._interrupt.clear()
            self._keep_first.clear()
            if idle and (asked := self.stored.open_request):
                todo = (
                    Message("was answered. Call `wait` to go on")
                    if asked.decision
                    else Message("is waiting. Answer or reject it")
                )
                raise SessionError(Message("Request {id} {todo} first.", id=asked.request.id, todo=todo))
            yield
        finally:
            self._busy_thread = None
            self._busy.release()

    def _is_interrupted(self) -> bool:
        checks = (stop for thread, stop in list(self._interrupt_checks) if thread == self._busy_thread)
        return self._interrupt.is_set() or self._closed or any(stop() for stop in checks)

    def _configure(self, **changes: object) -> None:
        setup = SessionConfig(**{**dict(self._setup), **changes})
        self.log.set_slot("setup", setup)
        self._setup = setup

    # Events and notes

    def _emit(self, event: Event) -> None:
        # The gate announces each cell just before it runs it.
        if isinstance(event, CodeEvent):
            self.before_code()
        for listener in list(self._listeners):
            listener(event)

    def _report_reading(self, path: str, share: float) -> None:
        self._emit(
            StatusEvent(
                text=Message("Reading {path} ({share:.0f}%)", path=one_line(path), share=share * 100),
                share=share,
            )
        )

    def _pull(self) -> list[str]:
        """Take in the user's changes. Before the first task there is nobody to tell of them."""
        changes = inputs.pull(self._workspace)
        return changes if self._task else []

    def _add_workspace_notes(self) -> None:
        for note in self._workspace.take_notes():
            self._add_note(note)

    def _note_folder_failure(self) -> None:
        if self._workspace.folder and self._workspace.folder.failure:
            self._add_note(self._workspace.folder.failure)

    def _add_note(self, text: str) -> None:
        """Tell the model, and the user's history, of something that happened between tasks."""
        self._emit(self._store_note(text))

    def _store_note(self, text: str) -> NoteEvent:
        key, event = f"told {secrets.token_hex(6)}", NoteEvent(text=text)
        self.log.append(f"{key}/shown", "event", event)
        self._conversation.say(key, text)
        return event


def answer_requests(result: Result, ask: Callable[[Request], Result | None]) -> Result:
    """Put each request of a task to `ask`, until the task ends or a request gets no decision.

    `ask` gets a decision, resumes the session and returns its result, or returns `None` to leave it waiting.
    """
    while (request := result.pending) and (resumed := ask(request)):
        result = resumed
        if result.pending and result.pending.id == request.id:
            break
    return result
