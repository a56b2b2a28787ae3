"""The state of each file when a session and its folder were last in sync, and unfinished write-backs."""

import os
from collections.abc import Mapping
from pathlib import Path

from codeact.runtime.manifest import Entry
from codeact.store.database import Database
from codeact.store.log import dump, parse
from codeact.values import Value


class Ownership(Value):
    """A host file's owner, group and extended attributes. The attributes include its access control list."""

    user: int
    group: int
    attributes: dict[str, bytes] = {}


class FolderRecord(Value):
    """One path as it was when the session and its folder were last in sync."""

    entry: Entry
    #: The host's file at that time (under the suffix "") and a database's logs (under theirs). Empty if unknown.
    on_disk: dict[str, Entry] = {}
    #: The file's inode, size and times. While they are unchanged, the file is not read again.
    stamp: tuple[int, ...] = ()
    #: False for a file that was added to the session and is not in the folder.
    on_host: bool = True
    #: The file's name on the host, if that name is not valid UTF-8.
    name: bytes | None = None
    #: A file that the session deleted keeps its record, so that an undo can bring it back as it was.
    deleted: bool = False
    ownership: Ownership | None = None
    #: The permissions that the umask gave a file that the session created. They are used again if its mode in the
    #: sandbox returns to the default.
    first_mode: int | None = None
    #: The previous record, if the last change was not written to the host's file. Undoing that change writes
    #: nothing.
    left_alone: "FolderRecord | None" = None


class FolderRecords:
    """One session's `FolderRecord`s."""

    def __init__(self, database: Database, session: str) -> None:
        self._database, self._session = database, session

    def load(self) -> dict[str, FolderRecord]:
        """All the records, by path."""
        rows = self._database.rows("SELECT path, body FROM folder_records WHERE session = ?", self._session)
        return {path: parse(FolderRecord, body) for path, body in rows}

    def save(self, changes: Mapping[str, FolderRecord | None]) -> None:
        """Store changed records in one transaction. `None` deletes one."""
        with self._database.transaction():
            for path, record in changes.items():
                if record:
                    statement = "INSERT OR REPLACE INTO folder_records VALUES (?, ?, ?)"
                    self._database.change(statement, self._session, path, dump(record))
                else:
                    statement = "DELETE FROM folder_records WHERE session = ? AND path = ?"
                    self._database.change(statement, self._session, path)


class SwitchJournal:
    """The steps of a folder's unfinished write-back.

    They belong to no session, so any session can recover from a crash.
    """

    def __init__(self, database: Database, folder: Path) -> None:
        self.database, self._folder = database, os.fsencode(folder)

    def read(self) -> tuple[str, bool] | None:
        """The steps as JSON, and whether they were all taken."""
        rows = self.database.rows("SELECT steps, done FROM switches WHERE folder = ?", self._folder)
        return (rows[0][0], bool(rows[0][1])) if rows else None

    def write(self, steps: str) -> None:
        """Store the steps durably, before any is taken."""
        with self.database.transaction(durable=True):
            self.database.change("INSERT OR REPLACE INTO switches VALUES (?, ?, 0)", self._folder, steps)

    def mark_done(self) -> None:
        """Record that every step was taken."""
        self.database.change("UPDATE switches SET done = 1 WHERE folder = ?", self._folder)

    def clear(self) -> None:
        """Forget the write-back."""
        self.database.change("DELETE FROM switches WHERE folder = ?", self._folder)
