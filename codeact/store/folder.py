"""Keeps a session's workspace and a folder on the host in step.

Both directions compare against what the two last agreed on, so either can be repeated after a crash.
"""

import os
import posixpath
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from codeact.container import sources
from codeact.container.blobs import Blobs, content, put_file
from codeact.container.paths import is_normal
from codeact.container.tree import Entry, Tree, files_of, parents
from codeact.errors import FileError
from codeact.store.host_files import PARTIAL, Spot, spot
from codeact.store.log import Log
from codeact.text import one_line
from codeact.values import Value

# Some file systems keep times to two seconds; a file younger than that may change without showing it.
_SETTLED_NS = 2_000_000_000
_ABANDONED_SECONDS = 60


class _Agreed(Value):
    """`stamp` spares reading the host's file again. One that is not `on_host` lives in the session alone."""

    entry: Entry
    stamp: tuple[int, ...] = ()
    on_host: bool = True


class _Ledger(Value):
    files: dict[str, _Agreed] = {}
    made_folders: set[str] = set()


class Folder:
    def __init__(self, root: Path, log: Log, blobs: Blobs) -> None:
        self.root, self._log, self._blobs = root, log, blobs
        self._ledger, self._tentative = _Ledger(), True

    def scan(self) -> dict[str, os.stat_result]:
        if not self.root.is_dir():
            raise FileError(f"The session's folder {self.root} is gone. Put it back, or fork the session.")
        found = {path: status for path, status in sources.walk(self.root) if is_normal(path)}
        for path in [path for path in found if posixpath.basename(path).startswith(PARTIAL)]:
            # What a killed process was in the middle of writing.
            if time.time() - found.pop(path).st_mtime > _ABANDONED_SECONDS:
                with suppress(OSError), spot(self.root, path) as there:
                    there.remove()
        return found

    def pull(self, found: dict[str, os.stat_result]) -> tuple[dict[str, Entry | None], list[str]]:
        """What changed on the host, and notes on what could not be read. `save` makes it count."""
        agreed, notes = self._begin(), []
        changes: dict[str, Entry | None] = {}
        for path in [path for path, seen in agreed.items() if seen.on_host and path not in found]:
            if not any(map(sources.is_clutter, path.split("/"))):
                changes[path] = None
                del agreed[path]
        for path, status in found.items():
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            seen = agreed.get(path)
            if seen and (seen.stamp == stamp or not seen.on_host):
                continue
            try:
                with sources.reading(self.root / path) as file:
                    entry = put_file(self._blobs, file, bool(seen and seen.entry.executable))
            except FileError as error:
                notes.append(str(error))
                continue
            if not seen or seen.entry != entry:
                changes[path] = entry
            settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
            agreed[path] = _Agreed(entry=entry, stamp=stamp if settled else ())
        return changes, notes

    def attach(self, files: Tree) -> None:
        """These came from elsewhere, and are not to be copied into the folder."""
        agreed = self._begin()
        for path, entry in files_of(files).items():
            if path not in agreed or agreed[path].entry != entry:
                agreed[path] = _Agreed(entry=entry, on_host=False)

    def push(self, tree: Tree) -> list[str]:
        """Write what changed in the session. Returns notes on what had to go elsewhere, or could not go."""
        agreed, files, notes = self._begin(), files_of(tree), []
        gone = [path for path in agreed if path not in files]
        changed = [path for path, entry in files.items() if path not in agreed or agreed[path].entry != entry]
        for path in gone + changed:
            try:
                note = self._write(path, files[path]) if path in files else self._delete(path, tree.keys())
            except OSError as error:
                note = f"could not be changed in the folder ({error.strerror}); the session has the change"
            if note:
                notes.append(f"{one_line(path)} {note}.")
        if gone or changed:
            self.save()
        self._tentative = False
        return notes

    def save(self) -> None:
        self._log.set_slot("folder", self._ledger)

    def _begin(self) -> dict[str, _Agreed]:
        """Read the ledger again, unless the last use of it is known to have been stored.

        One that ran ahead of the session would pass the user's newest work off as ours to replace.
        """
        if self._tentative:
            self._ledger = self._log.slot("folder", _Ledger) or _Ledger()
        self._tentative = True
        return self._ledger.files

    def _write(self, path: str, entry: Entry) -> str | None:
        seen, note = self._ledger.files.get(path), None
        self._ledger.made_folders.update(p for p in parents([path]) if not os.path.lexists(self.root / p))
        with spot(self.root, path, make=True) as there:
            if not self._replaced(there, entry, seen) and not there.holds(entry):
                name = there.create(content(self._blobs, entry), entry.executable)
                if name != posixpath.basename(path):
                    why = (
                        "is open in another program or read-only"
                        if there.locked()
                        else "changed in the folder"
                    )
                    note = f"{why}, so it was left alone; this version is saved beside it as {one_line(name)}"
        self._ledger.files[path] = _Agreed(entry=entry)
        return note

    def _replaced(self, there: Spot, entry: Entry, seen: _Agreed | None) -> bool:
        if not seen or not seen.on_host or there.locked():
            return False
        with suppress(PermissionError):
            return there.replace(content(self._blobs, entry), entry.executable, seen.entry)
        return False

    def _delete(self, path: str, kept: Collection[str]) -> str | None:
        seen, note = self._ledger.files[path], None
        with suppress(FileNotFoundError), spot(self.root, path) as there:
            if seen.on_host and there.status():
                if there.holds(seen.entry) and not there.locked():
                    there.remove()
                else:
                    note = "changed in the folder or is open in another program, so it was not deleted"
        del self._ledger.files[path]
        for folder in sorted(parents([path]) & self._ledger.made_folders, reverse=True):
            if folder not in kept:
                with suppress(OSError), spot(self.root, folder) as there:
                    there.remove_if_empty()
        return note
