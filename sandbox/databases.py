"""Merges the logs of SQLite and DuckDB databases, so that each database is reported as a single file."""

import importlib
import os
import shutil
import tempfile
from collections.abc import Collection
from contextlib import closing, suppress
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


class Databases:
    """The databases in a workspace. `copies` has merged copies of those that cannot be merged in place."""

    def __init__(self, root: str) -> None:
        self._root = root
        self.copies: dict[str, BinaryIO] = {}
        self._copied_from: dict[str, str] = {}

    def sidecars(self, paths: Collection[str], gone: Collection[str]) -> dict[str, list[str]]:
        """Group the sidecar files among `paths` by database. A database may be a deleted one, in `gone`."""
        found: dict[str, list[str]] = {}
        for path in [path for path in paths if path.endswith(tuple(_SIDECARS))]:
            suffix = next(suffix for suffix in _SIDECARS if path.endswith(suffix))
            main = path.removesuffix(suffix)
            orphan = main in gone and suffix != ".tmp"
            if orphan or (main in paths and _engine(f"{self._root}/{main}") == _SIDECARS[suffix]):
                found.setdefault(main, []).append(path)
        return found

    def merge_logs(self, databases: Collection[str]) -> set[str]:
        """Checkpoint each database, and return those that failed.

        One that a cell's transaction has locked is copied, and the copy is checkpointed.
        """
        earlier, self.copies, failed = self.copies, {}, set()
        for main in databases:
            place = f"{self._root}/{main}"
            try:
                # DuckDB never writes the same bytes twice, so a second copy would look like a change.
                if main in earlier and self._copied_from[main] == _digest(place):
                    self.copies[main] = earlier.pop(main)
                elif _logs(place) and not _checkpointed(place):
                    self._copied_from[main] = _digest(place)
                    self.copies[main] = self._copy(place)
            except OSError:
                failed.add(main)
        for copy in earlier.values():
            copy.close()
        return failed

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


def _logs(place: str) -> list[str]:
    """The suffixes of the logs that hold something. SQLite may end a journal by zeroing its header."""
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
