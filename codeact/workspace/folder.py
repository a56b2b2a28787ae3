"""Keeps a session's workspace and a folder on the host in sync.

Both directions compare against the records of the last sync, so either can safely be repeated after a crash.
"""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from codeact.errors import FileError, os_reason
from codeact.messages import Message, joined, text_of
from codeact.runtime import sources
from codeact.runtime.blobs import Blobs, digest_of
from codeact.runtime.manifest import Entry, Tree, is_internal, parents
from codeact.runtime.sources import Scan, Source
from codeact.store.database import store_errors
from codeact.store.folder_records import FolderRecord, FolderRecords, SwitchJournal
from codeact.store.log import Log
from codeact.text import listed, one_line
from codeact.workspace.copying import copy_with_parts
from codeact.workspace.host_files import HostFolder
from codeact.workspace.switch import ChangedMeanwhile, recover, switch
from codeact.workspace.write_back import WriteBack

# Some file systems store times in steps of two seconds, so a file newer than this can change without its time
# changing.
_SETTLED_NS = 2_000_000_000
_ABANDONED_SECONDS = 60

Records = dict[str, FolderRecord | None]


class Folder:
    """A session's folder. `undelivered` are the paths that the last write-back failed to change; `failure` says why."""

    def __init__(self, root: Path, log: Log, blobs: Blobs) -> None:
        self.root, self._blobs = root, blobs
        self._table, self._journal = (
            FolderRecords(log.database, log.session),
            SwitchJournal(log.database, root),
        )
        self._lock_file = log.database.path.parent / "locks" / f"folder-{digest_of(os.fsencode(root))[:16]}"
        self._cached: dict[str, FolderRecord] | None = None
        self.undelivered: list[str] = []
        self.failure: str | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Lock the folder against other sessions' write-backs, and recover from any write-back that was killed."""
        lock = FileLock(self._lock_file, mode=0o600)
        with store_errors(self._lock_file.parent.parent):
            lock.acquire()
        try:
            if not self.root.is_dir():
                raise FileError(
                    Message(
                        "The session's folder {root} is gone. Put it back, or fork the session.",
                        root=self.root,
                    )
                )
            try:
                recover(HostFolder(self.root), self._journal)
            except OSError as error:
                raise FileError(
                    Message(
                        "Cannot roll back an unfinished change to {root} ({error}). The files that it moved are "
                        "in folders named {staging}switch-*. Fix the cause, and try again.",
                        root=self.root,
                        error=_cause(error),
                        staging=sources.STAGING,
                    )
                ) from None
            yield
        finally:
            lock.release()

    def scan(self) -> Scan:
        scanned = sources.scan(self.root)
        # Delete the partial files left when `Result.save`, or an earlier release, was killed while writing.
        for place in scanned.partial:
            with suppress(OSError):
                if time.time() - place.lstat().st_mtime > _ABANDONED_SECONDS:
                    place.unlink()
        return scanned

    def pull(
        self, scanned: Scan, tree: Tree, image: str | None
    ) -> tuple[dict[str, Entry | None], Records, list[str]]:
        """Returns the changes on the host, the records to save once they are applied, and notes on unreadable
        files.
        """
        records, notes = self._records, []
        changes: dict[str, Entry | None] = {}
        updates: Records = {}
        # Changes that the session has not yet written back must not be overwritten by the host's older files.
        held = {*self.pending(tree)}
        blocked = {path for path in held if path not in tree or not tree[path].directory} | scanned.unreadable

        def is_free(path: str) -> bool:
            return path not in held and (not blocked or blocked.isdisjoint(parents([path])))

        for path, record in records.items():
            gone = path not in scanned.found and record.on_host and not record.deleted
            if gone and is_free(path) and not any(map(sources.is_clutter, path.split("/"))):
                changes[path] = updates[path] = None
        for path, source in scanned.found.items():
            known = records.get(path)
            known = None if known and known.deleted else known
            if not is_free(path) or (
                known and not known.on_host and not (source.is_directory and known.entry.directory)
            ):
                continue
            if known and known.stamp == (stamp := _stamp(source)) and stamp:
                continue
            try:
                entry, on_disk = copy_with_parts(source, self._blobs, image)
            except FileError as error:
                notes.append(text_of(error))
                continue
            if known and _unchanged(known.on_disk, on_disk):
                entry, first_mode = known.entry, known.first_mode
            else:
                changes[path], first_mode = entry, None
            name = source.place.name
            raw = None if name == path.rpartition("/")[2] else os.fsencode(name)
            record = FolderRecord(
                entry=entry, on_disk=on_disk, stamp=_stamp(source), name=raw, first_mode=first_mode
            )
            if record != known:
                updates[path] = record
        # A folder that was deleted on the host stays in the session if it holds files that only the session has.
        for path in parents(p for p in tree if changes.get(p, True)) & {
            p for p, e in changes.items() if not e
        }:
            if tree.get(path):
                del changes[path]
                updates[path] = FolderRecord(entry=tree[path], on_host=False)
        return changes, updates, notes

    def attached(self, files: Tree) -> Records:
        """The records for files that came from elsewhere, and are not to be copied into the folder."""
        records = self._records
        return {
            path: FolderRecord(entry=entry, on_host=False)
            for path, entry in files.items()
            if not (known := records.get(path)) or known.deleted or known.entry != entry
        }

    def save(self, updates: Records) -> None:
        """Store records.

        The enclosing transaction may still fail, so the cache is dropped and they are read again later.
        """
        if updates:
            self._cached = None
            self._table.save(updates)

    def pending(self, tree: Tree) -> list[str]:
        """The paths at which `tree` has changes that are not yet written to the folder."""
        return pending_paths(self._records, tree)

    def push(self, tree: Tree) -> list[str]:
        """Write the session's changes to the folder, all or nothing.

        Returns notes on the files that were left alone.
        """
        self.undelivered = pending = self.pending(tree)
        self.failure = None
        if not pending and not self._journal.read():
            return []
        try:
            with self.locked():
                try:
                    notes = self._write(tree, pending, again=False)
                except (ChangedMeanwhile, FileExistsError):
                    notes = self._write(tree, pending, again=True)
        except (OSError, FileError) as error:
            if pending:
                self.failure = _failure(error, pending)
            return []
        self.undelivered = []
        return notes

    def _write(self, tree: Tree, pending: list[str], again: bool) -> list[str]:
        records, host = self._records, HostFolder(self.root)
        plan = WriteBack(host, self._blobs, records, tree, pending, ignoring_case=again)
        switch(host, self._journal, plan.steps(), plan.verify, lambda: self.save(plan.records()))
        for path, record in plan.records().items():
            records.pop(path, None)
            if record:
                records[path] = record
        self._cached = records
        return plan.notes

    @property
    def _records(self) -> dict[str, FolderRecord]:
        if self._cached is None:
            self._cached = self._table.load()
        return self._cached


def pending_paths(records: Mapping[str, FolderRecord], tree: Tree) -> list[str]:
    agreed = {path: record.entry for path, record in records.items() if not record.deleted}
    changed = [
        path for path, entry in tree.items() if not is_internal(path) and not _same(agreed.get(path), entry)
    ]
    return sorted([*changed, *(path for path in agreed if path not in tree)])


def _same(one: Entry | None, other: Entry) -> bool:
    """Whether two entries match.

    A folder's time is ignored: it changes with its contents, and is not written back.
    """
    if one and one.directory and other.directory:
        return one.mode == other.mode
    return one is other or one == other


def _unchanged(earlier: Tree, now: Tree) -> bool:
    return earlier.keys() == now.keys() and all(_same(earlier[suffix], now[suffix]) for suffix in now)


def _stamp(source: Source) -> tuple[int, ...]:
    """A value that changes whenever the file or its logs do. It is empty if they changed too recently to rely on."""
    statuses = [status for _, status in source.parts().values()]
    if any(time.time_ns() - status.st_ctime_ns < _SETTLED_NS for status in statuses):
        return ()
    return tuple(n for s in statuses for n in (s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns))


def _failure(error: OSError | FileError, pending: list[str]) -> str:
    """What to tell the user when a write-back fails."""
    advice = Message(
        "Only the session has the changes to {paths}. Fix the cause and continue the session, or undo the cell.",
        paths=listed(pending),
    )
    if isinstance(error, OSError):
        return joined([Message("Nothing was changed in the folder ({cause}).", cause=_cause(error)), advice])
    return joined([Message("Nothing was changed in the folder."), text_of(error), advice])


def _cause(error: OSError) -> str:
    name = "/".join(map(sources.readable_name, str(error.filename or "").split("/")))
    reason = os_reason(error)
    return one_line(Message("{subject}: {problem}", subject=name, problem=reason) if name else reason)
