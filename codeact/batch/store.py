"""What a batch has stored: its results, and the jobs that wait for a person.

Batches with no name share one store, in which a job stays only while it waits or is unfinished.
"""

import secrets
import time

from pydantic import BaseModel, Field

from codeact.batch.results import JobOutcome
from codeact.errors import SessionError, UsageError
from codeact.gate.inbox import Inbox, StoredRequest
from codeact.runtime.blobs import digest_of
from codeact.store.log import Log, dump, parse
from codeact.store.store import SessionLock, Store

UNNAMED = "(unnamed)"
_MAX_NAME = 200
_PAGE = 100


class WaitingJob(BaseModel):
    """A code job before a person. `passage` and `kept` are what the gate needs to go on.

    `terms` and `policy` are those under which it was asked. `label` is the JSON of its position, id and inputs.
    """

    request: str
    passage: str
    kept: dict[str, str]
    terms: str
    policy: str
    label: str
    finish: JobOutcome


class Record(BaseModel):
    """`key` names this go at the job, so that one which is taken up again repeats no call of a host tool."""

    key: str = Field(default_factory=lambda: secrets.token_hex(8))
    session: str | None = None
    parked: WaitingJob | None = None
    finish: JobOutcome | None = None


class BatchStore:
    def __init__(self, store: Store, name: str | None) -> None:
        if name is not None and not (
            isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= _MAX_NAME
        ):
            raise UsageError(f"A batch's name is one line of 1 to {_MAX_NAME} characters, not {name!r:.80}.")
        self.store, self.database = store, store.database
        self.name, self.named = name or UNNAMED, name not in (None, UNNAMED)
        self.id = f"batch-{digest_of(self.name.encode())[:16]}"
        self.log, self.blobs = Log(self.database, self.id), store.blobs(self.id)
        self.inbox = Inbox(self.database)

    def open(self) -> SessionLock | None:
        """A named batch runs in one place at a time."""
        self.database.change(
            "INSERT OR IGNORE INTO sessions (id, created, updated, batch) VALUES (?1, ?2, ?2, ?3)",
            *(self.id, time.time(), self.name),
        )
        try:
            return self.store.lock(self.id) if self.named else None
        except SessionError:
            raise SessionError(f"The batch {self.name!r} is running elsewhere. Wait for it to end.") from None

    def read(self, job: str, fingerprint: str) -> Record | None:
        query = "SELECT body FROM jobs WHERE batch = ? AND id = ? AND fingerprint = ?"
        body = self.database.one(query, self.id, job, fingerprint)
        return parse(Record, body) if body else None

    def write(self, job: str, fingerprint: str, record: Record | None) -> None:
        """Replace what is known of the job. A request that then covers no job any more is closed."""
        which = "batch = ?1 AND id = ?2 AND (?3 OR fingerprint = ?4)"
        values = self.id, job, self.named, fingerprint
        with self.database.transaction():
            earlier = self.database.rows(f"SELECT fingerprint, body FROM jobs WHERE {which}", *values)
            if earlier:
                self.database.change(f"DELETE FROM jobs WHERE {which}", *values)
            if record:
                request = record.parked.request if record.parked else None
                statement = "INSERT INTO jobs VALUES (?, ?, ?, ?, ?)"
                self.database.change(statement, self.id, job, fingerprint, request, dump(record))
            for _, body in earlier:
                self._release(parse(Record, body), record)

    def filed(self, parked: WaitingJob) -> StoredRequest | None:
        """The job's request, unless the batch was stopped before it came to be asked."""
        known = self.database.one("SELECT 1 FROM requests WHERE id = ? AND NOT closed", parked.request)
        return self.inbox.get(parked.request) if known else None

    def covered(self, request: str, after: int) -> list[tuple[int, WaitingJob]]:
        """A page of the jobs that wait for `request`, each with the mark to go on from."""
        query = f"SELECT rowid, body FROM jobs WHERE request = ? AND rowid > ? ORDER BY rowid LIMIT {_PAGE}"
        records = [(row, parse(Record, body)) for row, body in self.database.rows(query, request, after)]
        return [(row, record.parked) for row, record in records if record.parked]

    def adopt(self, session: str) -> None:
        self.database.change("UPDATE sessions SET batch = ? WHERE id = ?", self.name, session)

    def delete(self) -> None:
        lock = self.open()
        if lock:
            lock.release()
        for (session,) in self.database.rows("SELECT id FROM sessions WHERE batch = ?", self.name):
            self.store.delete(session)

    def _release(self, old: Record, new: Record | None) -> None:
        if old.parked:
            self.database.change(
                "UPDATE requests SET closed = 1 WHERE id = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM jobs WHERE request = ?1)",
                old.parked.request,
            )
        if old.session and old.session != (new.session if new else None):
            self.inbox.close(old.session)
