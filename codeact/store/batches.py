"""The rows of a batch: its jobs, and the sessions of its tasks. Jobs hold JSON, which `BatchStore` reads."""

import sqlite3
import time

from codeact.store.database import Database

_PAGE = 100


class BatchTable:
    """One batch's rows. `id` is the batch's own row among the sessions, which owns its requests and blobs."""

    def __init__(self, database: Database, id: str, name: str) -> None:
        self._database, self._id, self._name = database, id, name

    def create(self) -> None:
        """Add the batch's own row, unless it is there."""
        statement = "INSERT OR IGNORE INTO sessions (id, created, updated, batch) VALUES (?1, ?2, ?2, ?3)"
        self._database.change(statement, self._id, time.time(), self._name)

    def created(self) -> float:
        """When the batch's own row was added."""
        return float(self._database.one("SELECT created FROM sessions WHERE id = ?", self._id))

    def add_session(self, session: str) -> None:
        """Mark a session as belonging to the batch."""
        self._database.change("UPDATE sessions SET batch = ? WHERE id = ?", self._name, session)

    def sessions(self) -> list[str]:
        """The ids of the batch's sessions, and its own."""
        return [id for (id,) in self._database.rows("SELECT id FROM sessions WHERE batch = ?", self._name)]

    def job(self, job: str, fingerprint: str) -> str | None:
        """The stored JSON of the job with this id and fingerprint, or `None`."""
        query = "SELECT body FROM jobs WHERE batch = ? AND id = ? AND fingerprint = ?"
        body: str | None = self._database.one(query, self._id, job, fingerprint)
        return body

    def add_job(self, job: str, fingerprint: str, request: str | None, body: str) -> None:
        """Store a job. `request` is the id of the approval request that it is waiting for, if any."""
        statement = "INSERT INTO jobs VALUES (?, ?, ?, ?, ?)"
        self._database.change(statement, self._id, job, fingerprint, request, body)

    def remove_job(self, job: str, fingerprint: str | None) -> list[str]:
        """Delete a job, and return its stored JSON. If `fingerprint` is `None`, every job with this id is deleted."""
        which = "batch = ?1 AND id = ?2 AND (?3 IS NULL OR fingerprint = ?3)"
        with self._database.transaction():
            if rows := self._database.rows(
                f"SELECT body FROM jobs WHERE {which}", self._id, job, fingerprint
            ):
                self._database.change(f"DELETE FROM jobs WHERE {which}", self._id, job, fingerprint)
        return [body for (body,) in rows]

    def jobs_waiting_for(self, request: str, after: int) -> list[tuple[int, str]]:
        """The next page of the jobs that wait for `request`, after the row `after`.

        Each comes with its row number.
        """
        query = f"SELECT rowid, body FROM jobs WHERE request = ? AND rowid > ? ORDER BY rowid LIMIT {_PAGE}"
        return self._database.rows(query, request, after)


class SeenIds:
    """A set of job ids in a temporary file, so that memory does not grow with the batch."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect("", check_same_thread=False)
        self._connection.execute("CREATE TABLE ids (id TEXT PRIMARY KEY) WITHOUT ROWID")

    def add(self, id: str) -> bool:
        """Add an id. Returns whether it was new."""
        return bool(self._connection.execute("INSERT OR IGNORE INTO ids VALUES (?)", (id,)).rowcount)

    def close(self) -> None:
        """Delete the file."""
        self._connection.close()
