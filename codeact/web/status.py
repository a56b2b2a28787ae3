"""A session's status and new events, read from the store. This needs no lock on it, and no container."""

import functools
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from fastapi.sse import ServerSentEvent

from codeact.runtime.manifest import files_of
from codeact.store.log import Log
from codeact.store.states import Listing, State, head_listing
from codeact.tasks.config import Mode, SessionConfig
from codeact.tasks.events import Event
from codeact.tasks.results import Task
from codeact.text import one_line
from codeact.values import Value
from codeact.web import views
from codeact.web.errors import HttpError
from codeact.web.session_manager import SessionManager

_MAX_LISTED = 500


_AT_A_TIME = 20


class FileRow(Value):
    """`name` is the path with nothing invisible in it."""

    path: str
    name: str
    size: int
    input: bool


class SessionStatus(Value):
    """An `unfinished` task was cut short, or is running in another program. `open` says that this server has it."""

    id: str
    status: Literal["idle", "working", "waiting", "unfinished"]
    open: bool
    error: str | None
    pending: str | None
    model: str
    mode: Mode
    folder: str | None
    last_cell: str | None
    files: list[FileRow]
    file_count: int
    variables: dict[str, str]


def setup_of(log: Log) -> SessionConfig:
    if (setup := log.slot("setup", SessionConfig)) is None or not log.head():
        raise HttpError(409, f"Session {log.session} was never fully made. Delete it.")
    return setup


def listing_of(log: Log) -> Listing:
    setup_of(log)
    return head_listing(log)


class StatusReader:
    """Reads one session again and again. Files and variables are read only when they have changed."""

    def __init__(self, manager: SessionManager, log: Log) -> None:
        self._manager, self._log = manager, log
        self._contents = functools.lru_cache(1)(functools.partial(_contents, log))

    def status(self) -> SessionStatus:
        manager, log = self._manager, self._log
        # First, so that a task that ends meanwhile is never taken for an unfinished one.
        live_session = manager.live_sessions.get(log.session)
        working = bool(live_session and live_session.working)
        setup, task, filed = setup_of(log), log.slot("task", Task), manager.agent.inbox.open_in(log.session)
        pending = filed.request.id if filed and not filed.decision else None
        unfinished = task is not None and task.ending is None
        working = working or bool(
            unfinished and (live_session := manager.live_sessions.get(log.session)) and live_session.working
        )
        last_cell, files, file_count, variables = self._contents(log.head())
        return SessionStatus(
            id=log.session,
            status="working" if working else "waiting" if pending else "unfinished" if unfinished else "idle",
            open=live_session is not None,
            error=manager.errors.get(log.session) if unfinished else None,
            pending=pending,
            model=setup.model,
            mode=setup.mode,
            folder=one_line(str(setup.folder)) if setup.folder else None,
            last_cell=last_cell,
            files=files,
            file_count=file_count,
            variables=variables,
        )


def _contents(log: Log, head: str) -> tuple[str | None, list[FileRow], int, dict[str, str]]:
    state = log.load(head, State)
    listing = Listing.load(log, state.listing)
    files, inputs = files_of(listing.files), set(listing.inputs)
    rows = [
        FileRow(path=path, name=one_line(path), size=files[path].size, input=path in inputs)
        for path in sorted(files, key=lambda path: (path.count("/"), path))[:_MAX_LISTED]
    ]
    variables = list(state.namespace.variables.items())[:_MAX_LISTED]
    return state.step, rows, len(files), {one_line(name): one_line(text) for name, text in variables}


class Feed:
    """The history comes from the store, so it is the same after a reload, and for work in another program."""

    def __init__(self, manager: SessionManager, log: Log, after: int) -> None:
        self._manager, self._log, self._after, self._watch = manager, log, after, StatusReader(manager, log)
        self._status: SessionStatus | None = None
        self._live: list[Event] | None = None
        self._told = 0
        #: Whether more history is waiting to be read.
        self.behind = True

    def news(self) -> list[ServerSentEvent]:
        return list(self._news())

    def _news(self) -> Iterator[ServerSentEvent]:
        # Read before the history, so that whoever is told "idle" has been told all that happened.
        status, live_session = self._watch.status(), self._manager.live_sessions.get(self._log.session)
        fresh = list(islice(views.stored(self._manager.store, self._log, self._after), _AT_A_TIME))
        for position, item in fresh:
            self._after = position
            yield ServerSentEvent(event="item", id=str(position), data=item)
        self.behind = len(fresh) == _AT_A_TIME
        if self.behind:
            return
        yield from self._passing(live_session.live if live_session else [])
        if status != self._status:
            self._status = status
            yield ServerSentEvent(event="state", data=status)

    def _passing(self, live: list[Event]) -> Iterator[ServerSentEvent]:
        reset = live is not self._live and self._told > 0
        start = self._told if live is self._live else 0
        new = live[start:]
        self._live, self._told = live, start + len(new)
        if new or reset:
            shown = [views.item(self._manager.store, event) for event in new]
            yield ServerSentEvent(event="live", data={"reset": start == 0, "items": shown})
