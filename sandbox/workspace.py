"""The workspace inside the container: hashes its files, reports changes, and writes the host's files."""

import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from blake3 import blake3

from sandbox.databases import Databases
from sandbox.frames import CHUNK
from sandbox.messages import Message

ROOT = "/workspace"
#: A folder for our own temporary files that are too large for /tmp. Its contents are never reported or saved.
UNSAVED_FOLDER = ".codeact/unkept"
_SCRATCH = ("/tmp", "/dev/shm")
_MAX_PATH = 1024
_MAX_NAMED = 10
# File timestamps are coarse: a second write within this time may leave them unchanged.
_TICK_NS = 20_000_000
_NOT_UTF8 = re.compile("[\udc80-\udcff]")

Entry = dict[str, Any]
Sink = Callable[[str, bytes], None]
_Found = dict[str, os.stat_result]


class _Hashed(NamedTuple):
    signature: tuple[int, ...]
    content: Entry


class Workspace:
    """Tracks the files under `ROOT`, so that only changes are sent to the host."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._began = time.time_ns() - _TICK_NS
        self._hashed: dict[str, _Hashed] = {}
        self._databases = Databases(ROOT)
        # The entry for each path, as it was last reported to the host or received from it.
        self._known: dict[str, Entry] = {}
        self._deleted_databases: set[str] = set()
        self._renamed: list[str] = []
        self._noted: set[str] = set()
        self.reported: dict[str, Entry] = {}
        self.left_out: list[str] = []

    def changes(self, sink: Sink | None = None) -> dict[str, Entry | None]:
        """The changes since the last report.

        With a `sink`, every file is read again and each chunk is passed to it.
        """
        found = dict(_walk(ROOT))
        if self._rename_undecodable(found):
            found = dict(_walk(ROOT))
        found = {path: status for path, status in found.items() if not path.startswith(UNSAVED_FOLDER)}
        self.left_out = []
        self._leave_out_logs(found)
        now = self._entries(found, sink)
        delta: dict[str, Entry | None] = {path: None for path in self.reported if path not in now}
        delta.update((path, entry) for path, entry in now.items() if self.reported.get(path) != entry)
        self.reported, self._known = now, dict(now)
        return delta

    def take_notes(self) -> list[str]:
        """Return notes about files that were not kept or were renamed. Each file is mentioned only once."""
        temporary = [f"{root}/{path}" for root in _SCRATCH for path in _visible_files(root)]
        notes: list[str] = []
        if paths := [path for path in temporary if path not in self._noted]:
            notes.append(
                Message(
                    "These are outside the working directory, so they are not kept and the user will not get them. "
                    "Save results in the working directory: {files}.",
                    files=_listed(paths),
                )
            )
        if paths := [path for path in self.left_out if path not in self._noted]:
            notes.append(
                Message(
                    "These are not kept, being links, special files, logs without their database, or too long in "
                    "name or size: {files}.",
                    files=_listed(paths),
                )
            )
        if self._renamed:
            notes.append(
                Message(
                    "These had names that are not UTF-8, and are now named: {files}.",
                    files=_listed(self._renamed),
                )
            )
        self._noted, self._renamed = {*temporary, *self.left_out}, []
        return notes

    def place(self, files: dict[str, Entry], fetch: Callable[[str], bytes]) -> None:
        """Write `files` into the workspace, fetching the content of those that differ."""
        for path, entry in files.items():
            target = _inside(path)
            if entry.get("directory"):
                os.makedirs(target, exist_ok=True)
            elif not self._holds(path, entry):
                _write(target, entry, fetch)
        # Set the metadata last, since writing a file changes its folder's modification time.
        for path, entry in files.items():
            _set_metadata(f"{ROOT}/{path}", entry)
            self._known[path] = entry

    def restore(self, files: dict[str, Entry], fetch: Callable[[str], bytes]) -> None:
        """Make the workspace hold exactly `files`. Files that are already there are not fetched again."""
        self._hashed, self._known, self._deleted_databases, self._noted = {}, {}, set(), set()
        self._databases.merge_logs((), {})
        for path, status in reversed(list(_walk(ROOT))):
            entry = files.get(path)
            if stat.S_ISDIR(status.st_mode):
                if not entry or not entry.get("directory"):
                    os.rmdir(f"{ROOT}/{path}")
            elif not entry or status.st_nlink > 1 or not self._holds(path, entry):
                os.unlink(f"{ROOT}/{path}")
        self.place(files, fetch)

    def _entries(self, found: _Found, sink: Sink | None) -> dict[str, Entry]:
        entries, room, now = {}, self._capacity, time.time_ns()
        # Sparse files and hard links can add up to more than the disk holds; the largest are left out.
        for path, status in sorted(found.items(), key=lambda item: item[1].st_size):
            if _NOT_UTF8.search(path) or len(path.encode()) > _MAX_PATH:
                self.left_out.append(path[:200])
            elif stat.S_ISDIR(status.st_mode):
                entries[path] = self._entry(path, {"directory": True}, status, now)
            elif stat.S_ISREG(status.st_mode) and status.st_size <= room:
                room -= status.st_size
                with suppress(OSError):
                    entries[path] = self._entry(path, self._content(path, status, sink), status, now)
            else:
                self.left_out.append(path)
        self._hashed = {path: hashed for path, hashed in self._hashed.items() if path in entries}
        return entries

    def _entry(self, path: str, content: Entry, status: os.stat_result, now: int) -> Entry:
        """A file's entry in the report. A file that was rewritten with the same bytes keeps its earlier timestamp."""
        earlier, modified = self._known.get(path), status.st_mtime_ns
        if earlier and earlier.get("chunks") == content.get("chunks") and self._began <= modified <= now:
            modified = earlier["modified"]
        forced = 0o700 if "directory" in content else 0o400
        return {**content, "mode": status.st_mode & 0o777 | forced, "modified": modified}

    def _content(self, path: str, status: os.stat_result, sink: Sink | None = None) -> Entry:
        if copy := self._databases.copies.get(path):
            copy.seek(0)
            return _hash(iter(lambda: copy.read(CHUNK), b""), sink)
        signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        earlier = self._hashed.get(path)
        if earlier and earlier.signature == signature and not sink:
            return earlier.content
        settled = time.time_ns() - status.st_ctime_ns > _TICK_NS
        if not status.st_mode & stat.S_IRUSR:
            os.chmod(f"{ROOT}/{path}", status.st_mode | stat.S_IRUSR)
        content = _hash(read(path, status.st_size), sink)
        self._hashed[path] = _Hashed(signature if settled else (), content)
        return content

    def _holds(self, path: str, entry: Entry) -> bool:
        with suppress(OSError):
            status = os.lstat(f"{ROOT}/{path}")
            if stat.S_ISREG(status.st_mode) and status.st_size == entry.get("size"):
                return bool(self._content(path, status)["chunks"] == entry["chunks"])
        return False

    def _leave_out_logs(self, found: _Found) -> None:
        """Merge each database's logs into it, and drop them from `found`. Logs that cannot be merged stay."""
        gone = (self._known.keys() | self._deleted_databases) - found.keys()
        sidecars = self._databases.sidecars(found, gone)
        # Leave a database and its logs exactly as the host sent them, until something writes to them.
        for main, paths in list(sidecars.items()):
            group = [*paths, main] if main in found else paths
            if all(path in self._known and self._holds(path, self._known[path]) for path in group):
                del sidecars[main]
        self._deleted_databases = sidecars.keys() & gone
        failed = self._databases.merge_logs(sidecars.keys() - gone, found)
        for main in sidecars.keys() - failed:
            if main in gone:
                self.left_out += sidecars[main]
            else:
                found[main] = os.lstat(f"{ROOT}/{main}")
            for path in sidecars[main]:
                if stat.S_ISDIR(found.pop(path).st_mode):
                    for inner, _ in _walk(f"{ROOT}/{path}"):
                        found.pop(f"{path}/{inner}", None)

    def _rename_undecodable(self, found: _Found) -> bool:
        """Rename files whose names are not UTF-8, as the host does. Returns whether there were any."""
        count = len(self._renamed)
        for path in reversed([path for path in found if _NOT_UTF8.search(os.path.basename(path))]):
            folder, name = os.path.split(f"{ROOT}/{path}")
            spellings = [_NOT_UTF8.sub(lambda byte: f"%{ord(byte[0]) & 255:X}", name)]
            with suppress(UnicodeError):
                spellings.insert(0, os.fsencode(name).decode("gb18030"))
            with suppress(OSError, StopIteration):
                new = next(new for new in spellings if not os.path.lexists(f"{folder}/{new}"))
                os.rename(f"{folder}/{name}", f"{folder}/{new}")
                self._renamed.append(new)
        return len(self._renamed) > count


def read(path: str, limit: int) -> Iterator[bytes]:
    """Up to `limit` bytes of a workspace file, in chunks. Links and special files are refused."""
    target = _inside(path)
    with open(target, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise OSError(Message("it is a special file"))
        while limit > 0 and (chunk := file.read(min(CHUNK, limit))):
            yield chunk
            limit -= len(chunk)
            if len(chunk) < CHUNK:
                break


def read_whole(path: str, capacity: int) -> Iterator[bytes]:
    if os.path.getsize(_inside(path)) > capacity:
        raise OSError(Message("it is a sparse file, larger than the disk"))
    return read(path, capacity)


def clear_scratch() -> None:
    """Empty the temporary folders, so that nothing in them can stop a new kernel or run in it."""
    for root in _SCRATCH:
        for path, status in reversed(list(_walk(root))):
            with suppress(OSError):
                (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(f"{root}/{path}")


def names(path: str) -> list[str]:
    """The names in a workspace folder."""
    return sorted(name for name in os.listdir(_inside(path)) if not _NOT_UTF8.search(name))


def _hash(chunks: Iterable[bytes], sink: Sink | None) -> Entry:
    digests, size = [], 0
    for chunk in chunks:
        digests.append(blake3(chunk).hexdigest())
        size += len(chunk)
        if sink:
            sink(digests[-1], chunk)
    return {"size": size, "chunks": digests}


def _write(target: str, entry: Entry, fetch: Callable[[str], bytes]) -> None:
    """Write to a temporary file and rename it, so that a full disk leaves the old content intact."""
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(Message("it is a directory or a special file"))
    os.makedirs(os.path.dirname(target), exist_ok=True)
    partial = f"{ROOT}/.partial-{os.urandom(8).hex()}"
    try:
        with open(partial, "xb") as file:
            for digest in entry["chunks"]:
                file.write(fetch(digest))
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)


def _set_metadata(target: str, entry: Entry) -> None:
    status = os.lstat(target)
    if stat.S_IMODE(status.st_mode) != entry["mode"]:
        os.chmod(target, entry["mode"])
    if entry["modified"] is None:
        os.utime(target)
    elif entry["modified"] != status.st_mtime_ns:
        os.utime(target, ns=(entry["modified"], entry["modified"]))


def _inside(path: str) -> str:
    target = os.path.normpath(f"{ROOT}/{path}")
    if os.path.realpath(target) != target:
        raise OSError(Message("it is a link, or lies behind one"))
    return target


def _walk(root: str) -> Iterator[tuple[str, os.stat_result]]:
    """Everything under `root`, each directory before its contents, following no link."""
    pending = [root]
    while pending:
        folder = pending.pop()
        with suppress(OSError):
            if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                os.chmod(folder, os.stat(folder).st_mode | 0o700)
            for item in list(os.scandir(folder)):
                with suppress(OSError):
                    status = item.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(item.path)
                    yield item.path[len(root) + 1 :], status


def _visible_files(root: str) -> list[str]:
    """The non-empty files, except hidden ones and multiprocessing's semaphores, which libraries make."""
    return [
        path
        for path, status in _walk(root)
        if stat.S_ISREG(status.st_mode) and status.st_size and not re.search(r"(^|/)\.|^sem\.", path)
    ]


def _listed(paths: list[str]) -> str:
    shown = ", ".join(path[:150] for path in paths[:_MAX_NAMED])
    if len(paths) <= _MAX_NAMED:
        return shown
    return Message("{names} and {count} more", names=shown, count=len(paths) - _MAX_NAMED)
