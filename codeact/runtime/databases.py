"""The user's SQLite and DuckDB files: which files belong to one, and whether a program has it open."""

import errno
import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

#: The suffixes of a database's log files, which hold its latest changes.
LOGS = ("-wal", "-journal", ".wal", ".wal.checkpoint", ".wal.recovery")
#: The logs, and SQLite's index of its write-ahead log.
SIDECARS = (*LOGS, "-shm")
HEADER_BYTES = 12


def is_database(start: bytes) -> bool:
    """Whether a file that starts with these bytes is a database."""
    return start.startswith(b"SQLite forma") or start[8:HEADER_BYTES] == b"DUCK"


def could_be_database(size: int) -> bool:
    """Whether a file of this size could be a database. Both engines write whole pages."""
    return size > 0 and size % 512 == 0


def database_of(path: str) -> str | None:
    """If `path` is named like a log or other sidecar file, the path of the database that it would belong to."""
    return next((path.removesuffix(suffix) for suffix in SIDECARS if path.endswith(suffix)), None)


def in_use(databases: Iterable[Path]) -> set[Path]:
    """The databases that any program, including this one, has open."""
    if not (wanted := {os.path.realpath(place): place for place in databases}):
        return set()
    import psutil

    # Check both open files and locks. An idle connection may hold no lock, but only a lock reveals programs of
    # other users, containers and machines.
    opened = {file.path for p in psutil.process_iter(["open_files"]) for file in p.info["open_files"] or ()}
    return {place for real, place in wanted.items() if real in opened or _is_locked(place)}


def _is_locked(place: Path) -> bool:
    with suppress(OSError), open(place, "r+b") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno in (errno.EACCES, errno.EAGAIN)
    return False
