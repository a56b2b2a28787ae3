"""Chunks on disk, one file each, compressed where that helps.

All sessions share the files. The table `holds` lists the chunks that each session uses.
"""

import os
import tempfile
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import zstandard

from codeact.errors import StoreError
from codeact.messages import Message
from codeact.runtime.blobs import digest_of
from codeact.runtime.manifest import CHUNK
from codeact.store.database import Database, store_errors

_PARTIAL = ".partial"
_ABANDONED_SECONDS = 3600
_LEVEL = 1


class SessionBlobs:
    """One session's `Blobs`. Storing a chunk records that the session holds it."""

    def __init__(self, database: Database, folder: Path, session: str) -> None:
        self._database, self._folder, self._session = database, folder, session

    def put(self, chunk: bytes) -> str:
        digest = digest_of(chunk)
        # Record the hold before writing, so that `free` in another process cannot delete the file.
        with self._database.transaction():
            self._database.change("INSERT OR IGNORE INTO holds VALUES (?, ?)", self._session, digest)
        if not (self._folder / digest).exists():
            with store_errors(self._folder.parent):
                self._write(digest, min(chunk, zstandard.compress(chunk, _LEVEL), key=len))
        return digest

    def get(self, digest: str) -> bytes:
        with store_errors(self._folder.parent), suppress(FileNotFoundError, zstandard.ZstdError):
            # A file's name is the hash of the uncompressed chunk, so a match means that it is stored uncompressed.
            if digest_of(stored := (self._folder / digest).read_bytes()) == digest:
                return stored
            if digest_of(chunk := zstandard.ZstdDecompressor().stream_reader(stored).read(CHUNK)) == digest:
                return chunk
        raise StoreError(
            Message("{path} is missing or damaged. Restore it from a backup.", path=self._folder / digest)
        )

    def __contains__(self, digest: str) -> bool:
        held = self._database.one(
            "SELECT 1 FROM holds WHERE session = ? AND digest = ?", self._session, digest
        )
        return bool(held) and os.path.exists(f"{self._folder}/{digest}")

    def _write(self, digest: str, chunk: bytes) -> None:
        descriptor, partial = tempfile.mkstemp(_PARTIAL, dir=self._folder)
        try:
            with open(descriptor, "wb") as file:
                file.write(chunk)
                file.flush()
                os.fsync(descriptor)
            os.replace(partial, self._folder / digest)
        except BaseException:
            with suppress(OSError):
                os.unlink(partial)
            raise


def free(database: Database, folder: Path, names: Iterable[str]) -> int:
    """Delete the named files that no session holds. Returns the bytes freed."""
    freed = 0
    for name in names:
        with database.transaction(), store_errors(folder.parent), suppress(FileNotFoundError):
            status = (folder / name).stat()
            being_written = name.endswith(_PARTIAL) and time.time() - status.st_mtime < _ABANDONED_SECONDS
            if not being_written and not database.one("SELECT 1 FROM holds WHERE digest = ?", name):
                (folder / name).unlink()
                freed += status.st_size
    return freed
