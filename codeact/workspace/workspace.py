"""A session's state in the store, and the sandbox that is kept at that state.

The stored head is the truth. The sandbox is only a cache of it: whenever the two may differ, it is restored.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from codeact import threads
from codeact.errors import CodeActError, FileError, SessionError
from codeact.messages import Message
from codeact.runtime.backends.base import Backend
from codeact.runtime.backends.docker.containers import LocalDocker
from codeact.runtime.backends.limits import Limits
from codeact.runtime.blobs import Blobs, content
from codeact.runtime.cell import Cell
from codeact.runtime.connection import OnProgress
from codeact.runtime.execution import OnCall, OnConnection
from codeact.runtime.host_tools import Tool
from codeact.runtime.managed_sandbox import SessionSandbox
from codeact.runtime.manifest import Entry, Tree, normalise, parents, with_parents
from codeact.runtime.pool import Pool
from codeact.runtime.sandbox import Listener
from codeact.runtime.snapshot import Snapshot, stored_in
from codeact.runtime.sources import PathLike
from codeact.runtime.spare import Spare
from codeact.store.log import Log
from codeact.store.states import Listing, Outcome, State
from codeact.text import listed
from codeact.workspace.copying import holds_database
from codeact.workspace.folder import Folder, Records
from codeact.workspace.privacy import kept_private


@dataclass
class SandboxSpec:
    """The settings for a session's sandboxes."""

    limits: Limits
    image: str | None = None
    pool: Pool | None = None
    tools: Mapping[str, Tool] = field(default_factory=dict)
    mounts: Mapping[str, Path] = field(default_factory=dict)
    backend: Backend = field(default_factory=LocalDocker)
    on_progress: OnProgress | None = None


class Runner(Protocol):
    """What the gate needs of a sandbox."""

    def run(
        self,
        code: str,
        timeout: float | None = None,
        on_output: Listener | None = None,
        *,
        on_call: OnCall | None = None,
        cancelled: Callable[[], bool] = ...,
        on_connection: OnConnection | None = None,
    ) -> Cell: ...

    def snapshot(self) -> Snapshot: ...


class Workspace:
    """A session's files and variables: the committed state, the sandbox that holds it, and the user's folder."""

    def __init__(self, log: Log, blobs: Blobs, spec: SandboxSpec, folder: Path | None = None) -> None:
        self.log, self.blobs, self.spec = log, blobs, spec
        self.folder = Folder(folder, log, blobs) if folder else None
        #: What happened beside the cells that the user and the model should know. `take_notes` empties it.
        self.notes: list[str] = []
        self._noted: set[str] = set()
        self._sandbox: Future[SessionSandbox] | None = None
        self._sandbox_at: str | None = None
        self._oversized: Mapping[str, Path] = {}
        self._closed = False
        #: A container that was started ahead, for the next sandbox. It is closed with the workspace.
        self.spare: Spare | None = None
        #: Whether a run was taken back, whose data may be in the store for nothing.
        self.rolled_back = False
        self.head, self.state, self.listing = "", State(listing=""), Listing()
        if not log.head():
            log.move_head("", log.keep(State(listing=Listing().store_next(log, {}, ()).key)))
        self._follow_head()

    def listing_at(self, state: str) -> Listing:
        key = self.log.load(state, State).listing
        return self.listing if key == self.state.listing else Listing.load(self.log, key)

    def read(self, path: PathLike) -> bytes:
        entry = self.listing.files.get(normalise(path))
        if entry is None or entry.directory:
            raise FileError(Message("The session has no file {path!r}.", path=str(path)))
        return b"".join(content(self.blobs, entry))

    def steps(self) -> Iterator[Outcome]:
        """The committed cells that have not been undone, the latest first."""
        key = self.state.step
        while key:
            step = self.log.load(key, Outcome)
            yield step
            key = self.log.load(step.before, State).step

    def committed_code(self) -> Iterator[str]:
        return (step.code for step in self.steps())

    @property
    def writes_to_folder(self) -> bool:
        return self.folder is not None

    def note_once(self, note: str) -> None:
        """Add a note, unless this opening of the session has had it."""
        if self.is_news(note):
            self.notes.append(note)

    def is_news(self, text: str) -> bool:
        """True only the first time that this opening of the session is asked about `text`."""
        known = text in self._noted
        self._noted.add(text)
        return not known

    def take_notes(self) -> list[str]:
        notes, self.notes = self.notes, []
        return list(dict.fromkeys(notes))

    def keep(self, snapshot: Snapshot | None, step: str | None) -> str:
        """Store a state without committing it, and return its key. `None` stands for the head's contents."""
        if snapshot is None:
            self._sandbox_at = None
            return self.log.keep(self.state.model_copy(update={"step": step}))
        changed = snapshot.files != self.listing.files
        private = kept_private(self.listing.files, snapshot.files) if changed else {}
        with self.log.database.transaction():
            listing = self.listing
            if changed:
                listing = listing.store_next(self.log, snapshot.files | private, listing.users)
            changes = {"listing": listing.key, "namespace": snapshot.namespace, "step": step}
            state = self.log.keep(self.state.model_copy(update=changes))
        self._place(private, state)
        return state

    def keep_variables(self, snapshot: Snapshot | None, tables: str | None = None) -> str:
        """Store a state with the snapshot's variables, and return its key. Files change only through the gate."""
        namespace = snapshot.namespace if snapshot else self.state.namespace
        changes = {"namespace": namespace, "tables": tables or self.state.tables}
        state = self.log.keep(self.state.model_copy(update=changes))
        if snapshot or self._sandbox_at == self.head:
            self._sandbox_at = state
        return state

    @contextmanager
    def moving_to(self, state: str) -> Iterator[None]:
        """Make `state` the head, in one transaction with the block. The folder follows."""
        try:
            with self.log.database.transaction(durable=True):
                self.log.move_head(self.head, state)
                yield
        finally:
            self._follow_head()
        self.write_back()

    def write_back(self) -> None:
        """Bring the folder to the head. A crash may have come between a commit and this."""
        if self.log.head() != self.head:
            self._follow_head()
        if self.folder:
            self.notes += self.folder.push(self.listing.files)

    def add_inputs(
        self, changes: Mapping[str, Entry | None], records: Records, inputs: Collection[str]
    ) -> None:
        """Put the user's files into the state, or with `None` take them out. `records` are the folder's."""
        files = self.listing.files
        arrivals = {path: entry for path, entry in changes.items() if entry}
        # A file that arrives takes the place of a directory of its name, and the other way round.
        folders = {path for path, entry in arrivals.items() if entry.directory} | parents(arrivals)
        displaced = (changes.keys() - folders) | {path for path in folders if not self._is_directory(path)}
        kept = {p: e for p, e in files.items() if displaced.isdisjoint({p, *parents([p])})}
        listing = self.listing.store_next(
            self.log, with_parents({**kept, **arrivals}), {*self.listing.users, *inputs}
        )
        state = self.log.keep(self.state.model_copy(update={"listing": listing.key}))
        # Where nothing goes, the kernel can stay, and with it the variables that cannot be saved.
        # A connection to a database that was replaced would go on with the old one.
        in_step = (
            self._sandbox_at == self.head
            and files.keys() <= listing.files.keys()
            and not any(
                path in files
                and not entry.same_content(files[path])
                and holds_database(self.blobs, files[path])
                for path, entry in arrivals.items()
            )
        )
        with self.moving_to(state):
            if self.folder:
                self.folder.save(records)
        if in_step:
            self._place(arrivals, state)

    def before_undo(self) -> tuple[Outcome, str]:
        """The last cell, and the state without it. Files that the user brought or changed since then stay."""
        step = next(self.steps(), None)
        if step is None:
            raise SessionError(Message("There is no cell to undo."))
        before, after = self.listing_at(step.before), self.listing_at(step.after)
        files, since = dict(self.listing.files), self.listing.users - after.users
        for path in (before.files.keys() | after.files.keys()) - since:
            old, new, now = before.files.get(path), after.files.get(path), files.get(path)
            if old == new or not (now.same_content(new) if now else new is None):
                continue
            if not old:
                del files[path]
            elif now and new and now.mode != new.mode and now.directory == old.directory:
                files[path] = old.with_mode(now.mode)
            else:
                files[path] = old
        # What the user has put in a file's place, or in a folder that was a file, stays.
        for path in parents(files):
            if path in files and not files[path].directory:
                if (now := self.listing.files.get(path)) and not now.directory:
                    files = {
                        other: entry for other, entry in files.items() if not other.startswith(f"{path}/")
                    }
                else:
                    del files[path]
        folders = {p: self.listing.files.get(p) or before.files.get(p) for p in parents(files) - files.keys()}
        files |= {path: entry for path, entry in folders.items() if entry and entry.directory}
        listing = self.listing.store_next(self.log, with_parents(files), self.listing.users | before.users)
        return step, self.log.keep(
            self.log.load(step.before, State).model_copy(update={"listing": listing.key})
        )

    def warm_up(self) -> "Future[SessionSandbox]":
        """Start the container without waiting for it."""
        if self._closed:
            raise SessionError(
                Message(
                    "Session {session} is closed. Open it again with `agent.open`.", session=self.log.session
                )
            )
        if self._sandbox is None:
            self._sandbox_at = None
            self._sandbox = threads.start(self._new_sandbox, "start")
        return self._sandbox

    def sandbox(self) -> SessionSandbox:
        """The sandbox, at the head."""
        try:
            sandbox = self.warm_up().result()
        except CodeActError:
            self._sandbox = None
            raise
        if self._sandbox_at != self.head or not sandbox.alive():
            self._sandbox_at = None
            if lost := sandbox.restore(self._snapshot()):
                self.notes.append(
                    Message("These variables could not be brought back: {lost}.", lost=listed(lost, 30))
                )
            self._sandbox_at = self.head
        return sandbox

    def sandbox_for_cell(self) -> SessionSandbox:
        """The sandbox, for a cell to run in. Until `keep`, it is at no known state."""
        sandbox = self.sandbox()
        self._sandbox_at = None
        return sandbox

    def runner(self, alone: bool) -> Runner:
        """The sandbox, for the gate. A session never shares its container."""
        return self.sandbox_for_cell()

    def roll_back(self) -> None:
        """Bring a sandbox that has left the head back now, which also ends whatever a cell left running."""
        self.rolled_back = True
        if self._sandbox and self._sandbox_at != self.head and not self._closed:
            try:
                self.sandbox()
            except CodeActError:
                self.release_sandbox()

    @property
    def mounts(self) -> dict[str, Path]:
        return {**self._oversized, **self.spec.mounts}

    def remount(self, oversized: Mapping[str, Path]) -> None:
        """Set the files that are mounted for their size. Only a new container can have other mounts."""
        if oversized != self._oversized:
            self._oversized = oversized
            self.release_sandbox()

    def release_sandbox(self) -> None:
        """Give up the container. The next cell gets another."""
        sandbox, self._sandbox, self._sandbox_at = self._sandbox, None, None
        if sandbox:
            with suppress(CodeActError):
                sandbox.result().close()

    def close(self) -> None:
        self._closed = True
        self.release_sandbox()
        if self.spare:
            self.spare.close()

    def new_spare(self) -> Spare | None:
        """Start a container for a fork of this workspace, unless a pool has one."""
        spec = self.spec
        return None if spec.pool else Spare(spec.backend, spec.limits, spec.image, self.mounts)

    def _place(self, files: Tree, state: str) -> None:
        """Put in the files by which the sandbox differs from `state`. If that fails, it is restored when next used."""
        self._sandbox_at = None
        with suppress(CodeActError):
            if files and self._sandbox:
                self._sandbox.result().place(files)
            self._sandbox_at = state

    def _new_sandbox(self) -> SessionSandbox:
        spec = self.spec
        return SessionSandbox(
            self.mounts,
            spec.tools.values(),
            spec.limits,
            spec.image,
            spec.pool,
            blobs=self.blobs,
            backend=spec.backend,
            spare=self.spare,
            on_progress=spec.on_progress,
        )

    def _snapshot(self) -> Snapshot:
        return stored_in(Snapshot(files=self.listing.files, namespace=self.state.namespace), self.blobs)

    def _is_directory(self, path: str) -> bool:
        return path in self.listing.files and self.listing.files[path].directory

    def _follow_head(self) -> None:
        head = self.log.head()
        state = self.log.load(head, State)
        known = self.listing if state.listing == self.state.listing else None
        # Together or not at all: a head beside another state's files would be written to the folder.
        self.head, self.state, self.listing = head, state, known or Listing.load(self.log, state.listing)
