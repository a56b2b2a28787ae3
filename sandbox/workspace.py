"""The workspace's files: what they hold, what changed, and putting them in place."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from blake3 import blake3

from sandbox.frames import CHUNK

ROOT = "/workspace"
_SCRATCH = ("/tmp", "/dev/shm")
_MAX_PATH = 1024
# File times tick coarsely: a write this soon after a change may leave them as they were.
_TICK_NS = 20_000_000

Entry = dict[str, Any]
Sink = Callable[[str, bytes], None]
_DIRECTORY: Entry = {"directory": True}


class _Hashed(NamedTuple):
    signature: tuple[int, ...]
    entry: Entry


class Workspace:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._hashed: dict[str, _Hashed] = {}
        self.reported: dict[str, Entry] = {}
        self.left_out: list[str] = []

    def changes(self, sink: Sink | None = None) -> dict[str, Entry | None]:
        """What differs from the last report. A `sink` gets every chunk, so every file is read again."""
        now = self.scan(sink)
        delta: dict[str, Entry | None] = {path: None for path in self.reported if path not in now}
        delta.update((path, entry) for path, entry in now.items() if self.reported.get(path) != entry)
        self.reported = now
        return delta

    def scan(self, sink: Sink | None = None) -> dict[str, Entry]:
        entries, hashed, room = {}, {}, self._capacity
        self.left_out = []
        # Sparse files and hard links can claim more than the disk holds; the largest lose their place.
        for path, status in sorted(_walk(ROOT), key=lambda item: item[1].st_size):
            if not _nameable(path):
                self.left_out.append(path[:200])
            elif stat.S_ISDIR(status.st_mode):
                entries[path] = _DIRECTORY
            elif stat.S_ISREG(status.st_mode) and status.st_size <= room:
                room -= status.st_size
                with suppress(OSError):
                    hashed[path] = self._hash(path, status, sink)
                    entries[path] = hashed[path].entry
            else:
                self.left_out.append(path)
        self._hashed = hashed
        return entries

    def place(self, files: dict[str, Entry], fetch: Callable[[str], bytes]) -> None:
        for path, entry in files.items():
            target = _inside(path)
            if entry.get("directory"):
                os.makedirs(target, exist_ok=True)
            else:
                _write(target, entry, fetch)

    def keep_only(self, files: dict[str, Entry]) -> dict[str, Entry]:
        """Remove all that differs from `files`, and return those of them that are then missing."""
        same = {path for path, entry in self.scan(lambda *_: None).items() if files.get(path) == entry}
        for path, status in reversed(list(_walk(ROOT))):
            if path not in same:
                _remove(f"{ROOT}/{path}", status)
        return {path: entry for path, entry in files.items() if path not in same}

    def _hash(self, path: str, status: os.stat_result, sink: Sink | None) -> _Hashed:
        signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        earlier = self._hashed.get(path)
        if earlier and earlier.signature == signature and not sink:
            return earlier
        settled = time.time_ns() - status.st_ctime_ns > _TICK_NS
        if not status.st_mode & stat.S_IRUSR:
            os.chmod(f"{ROOT}/{path}", status.st_mode | stat.S_IRUSR)
        chunks, size = [], 0
        for chunk in read(path, status.st_size):
            chunks.append(blake3(chunk).hexdigest())
            size += len(chunk)
            if sink:
                sink(chunks[-1], chunk)
        entry = {"size": size, "chunks": chunks, "executable": bool(status.st_mode & 0o111)}
        return _Hashed(signature if settled else (), entry)


def read(path: str, limit: int) -> Iterator[bytes]:
    target = _inside(path)
    with open(target, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError("it is a special file")
        while limit > 0 and (chunk := file.read(min(CHUNK, limit))):
            yield chunk
            limit -= len(chunk)
            if len(chunk) < CHUNK:
                break


def read_whole(path: str, capacity: int) -> Iterator[bytes]:
    if os.path.getsize(_inside(path)) > capacity:
        raise OSError("it is a sparse file, larger than the disk")
    return read(path, capacity)


def clear_scratch() -> None:
    """Empty the temporary folders, so that nothing in them can stop a new kernel or run in it."""
    for root in _SCRATCH:
        for path, status in reversed(list(_walk(root))):
            with suppress(OSError):
                _remove(f"{root}/{path}", status)


def names(path: str) -> list[str]:
    return sorted(filter(_nameable, os.listdir(_inside(path))))


def _write(target: str, entry: Entry, fetch: Callable[[str], bytes]) -> None:
    """Write beside the target and rename, so that a full disk leaves the old content whole."""
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError("it is a directory or a special file")
    os.makedirs(os.path.dirname(target), exist_ok=True)
    partial = f"{ROOT}/.partial-{os.urandom(8).hex()}"
    try:
        with open(partial, "xb") as file:
            for digest in entry["chunks"]:
                file.write(fetch(digest))
        os.chmod(partial, 0o755 if entry["executable"] else 0o644)
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)


def _remove(target: str, status: os.stat_result) -> None:
    (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(target)


def _inside(path: str) -> str:
    target = os.path.normpath(f"{ROOT}/{path}")
    if os.path.realpath(target) != target:
        raise OSError("it is a link, or lies behind one")
    return target


def _walk(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Everything under `root`, each directory before its contents, following no link."""
    pending = [root]
    while pending:
        folder = pending.pop()
        with suppress(OSError):
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(folder, 0o755)
            for item in list(os.scandir(folder)):
                with suppress(OSError):
                    status = item.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(item.path)
                    yield item.path[len(root) + 1 :], status


def _nameable(path: str) -> bool:
    try:
        return len(path.encode()) <= _MAX_PATH
    except UnicodeEncodeError:
        return False
