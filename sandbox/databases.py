"""Merges the logs of SQLite and DuckDB databases, so that each database is reported as a single file."""

import importlib
import os
import shutil
import tempfile
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import BinaryIO

from blake3 import blake3

from sandbox.frames import CHUNK
from sandbox.kernel import forks

# Sidecars are the files that an engine keeps beside a database, named by these suffixes.
_SIDECARS = {
    **dict.fromkeys(("-wal", "-journal", "-shm"), "sqlite"),
    **dict.fromkeys((".wal", ".wal.checkpoint", ".wal.recovery", ".tmp"), "duckdb"),
}
_LOGS = [suffix for suffix in _SIDECARS if suffix not in ("-shm", ".tmp")]
_CHECKPOINT_SECONDS = 15
_COMMENTED = ("schemas", "tables", "columns", "views", "indexes", "sequences", "types", "functions")


@dataclass
class _Copy:
    """A copy of a database with its logs merged in.

    `original` is the digest of the file and logs that were copied.
    """

    original: str
    file: BinaryIO


class Databases:
    """The databases in a workspace. `copies` holds a merged copy of each database that cannot be merged in place."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.copies: dict[str, BinaryIO] = {}
        # The key is the inode of the original file.
        self._copied: dict[int, _Copy] = {}

    def sidecars(self, paths: Collection[str], gone: Collection[str]) -> dict[str, list[str]]:
        """Group the sidecar files among `paths` by their database. `gone` lists databases that have been deleted."""
        found: dict[str, list[str]] = {}
        for path in [path for path in paths if path.endswith(tuple(_SIDECARS))]:
            suffix = next(suffix for suffix in _SIDECARS if path.endswith(suffix))
            main = path.removesuffix(suffix)
            orphan = main in gone and suffix != ".tmp"
            if orphan or (main in paths and _engine(f"{self._root}/{main}") == _SIDECARS[suffix]):
                found.setdefault(main, []).append(path)
        return found

    def merge_logs(self, databases: Collection[str], found: Mapping[str, os.stat_result]) -> set[str]:
        """Checkpoint each database, and return the paths of those that failed.

        If a cell's transaction has locked a database, the database is copied and the copy is checkpointed. DuckDB
        writes different bytes each time, so the same copy is reported for that file, even after a rename, until
        the database's content changes. `found` has the status of every file in the workspace.
        """
        earlier, self._copied, self.copies, failed = self._copied, {}, {}, set()
        for main in {*databases, *(path for path, status in found.items() if status.st_ino in earlier)}:
            place, inode = f"{self._root}/{main}", found[main].st_ino
            try:
                if inode in earlier and self._is_current(earlier[inode], place):
                    self._copied[inode] = earlier.pop(inode)
                elif main in databases and _logs(place) and not _checkpointed(place):
                    self._copied[inode] = _Copy(_digest(place), self._copy(place))
                else:
                    continue
                self.copies[main] = self._copied[inode].file
            except OSError:
                failed.add(main)
        for copy in earlier.values():
            copy.file.close()
        return failed

    def _is_current(self, copy: _Copy, place: str) -> bool:
        if not (engine := _engine(place)):
            return False
        digest = _digest(place)
        # Closing a connection merges the log into the file, which changes the bytes but not the content.
        if digest != copy.original and engine == "duckdb" and not _logs(place):
            with suppress(OSError, forks.Failed), tempfile.TemporaryDirectory(dir=self._root) as folder:
                if forks.call(lambda _: _same_content(copy.file, place, folder), _CHECKPOINT_SECONDS):
                    copy.original = digest
        return digest == copy.original

    def _copy(self, place: str) -> BinaryIO:
        with tempfile.TemporaryDirectory(dir=self._root) as folder:
            for suffix in ("", *_logs(place)):
                shutil.copyfile(place + suffix, f"{folder}/copy{suffix}")
            if not _checkpointed(f"{folder}/copy"):
                raise OSError("the log could not be merged")
            return open(f"{folder}/copy", "rb", buffering=0)


def checkpoint(place: str) -> None:
    """Merge a database's log into it, and roll back a transaction that a crash left half written."""
    if _engine(place) == "duckdb":
        with importlib.import_module("duckdb").connect(place) as connection:
            connection.execute("CHECKPOINT")
    else:
        with closing(importlib.import_module("sqlite3").connect(place, timeout=0)) as connection:
            connection.execute("PRAGMA schema_version")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _checkpointed(place: str) -> bool:
    def work(progress: forks.Progress) -> None:
        with suppress(Exception):
            checkpoint(place)

    with suppress(forks.Failed):
        forks.call(work, _CHECKPOINT_SECONDS)
    return not _logs(place)


def _same_content(copy: BinaryIO, place: str, folder: str) -> bool:
    """Whether two DuckDB files have the same schema, rows and comments. `folder` is for scratch files."""
    with open(place, "rb") as original:
        return _export(copy, folder) == _export(original, folder)


def _export(database: BinaryIO, folder: str) -> list[object]:
    """Export a database, and return the digests of the exported files and the comments, which exports omit."""
    database.seek(0)
    with open(f"{folder}/copy", "wb") as file:
        shutil.copyfileobj(database, file)
    with importlib.import_module("duckdb").connect(f"{folder}/copy", read_only=True) as connection:
        connection.execute(f"EXPORT DATABASE '{folder}/export'")
        query = "SELECT COLUMNS('_name$'), comment FROM duckdb_{}() WHERE comment IS NOT NULL ORDER BY ALL"
        comments = [connection.execute(query.format(kind)).fetchall() for kind in _COMMENTED]
    digests = {name: _digest(f"{folder}/export/{name}") for name in os.listdir(f"{folder}/export")}
    shutil.rmtree(f"{folder}/export")
    return [digests, comments]


def _logs(place: str) -> list[str]:
    """The suffixes of the database's non-empty logs. A SQLite journal with a zeroed header counts as empty."""
    return [suffix for suffix in _LOGS if (_start(place + suffix) or b"").strip(b"\0")]


def _engine(place: str) -> str | None:
    start = _start(place)
    if start in (b"", b"SQLite forma"):
        return "sqlite"
    return "duckdb" if start and start.endswith(b"DUCK") else None


def _start(place: str) -> bytes | None:
    with suppress(OSError):
        if os.path.isfile(place) and not os.path.islink(place):
            with open(place, "rb") as file:
                return file.read(12)
    return None


def _digest(place: str) -> str:
    digest = blake3()
    for suffix in ("", *_logs(place)):
        with open(place + suffix, "rb") as file:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
    return digest.hexdigest()
