"""Plans how to write a session's changes to the user's folder, without touching files that the user is working on."""

import errno
import os
import posixpath
import secrets
import stat
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial

from codeact.messages import Message
from codeact.runtime import databases
from codeact.runtime.blobs import Blobs, content
from codeact.runtime.manifest import FILE_MODE, PROGRAM_MODE, Entry, Tree, parents
from codeact.runtime.sources import STAGING
from codeact.store.folder_records import FolderRecord, Ownership
from codeact.text import one_line
from codeact.workspace.copying import holds_database
from codeact.workspace.host_files import HostFolder, exact_mode, name_beside
from codeact.workspace.switch import ChangedMeanwhile, Planned, Step, stamp


class WriteBack:
    """The plan for the `pending` paths, at which `tree` differs from `records`.

    Raises `OSError` if it is impossible.

    With `ignoring_case`, two new names that differ only in case or accents count as the same.
    """

    def __init__(
        self,
        host: HostFolder,
        blobs: Blobs,
        records: Mapping[str, FolderRecord],
        tree: Tree,
        pending: list[str],
        ignoring_case: bool,
    ) -> None:
        self._host, self._blobs, self._records, self._tree = host, blobs, records, tree
        self._pending = pending
        self._spelling: Callable[[str], str] = _folded if ignoring_case else str
        self._hidden = f"{STAGING}switch-{secrets.token_hex(6)}"
        self._removals: dict[str, Step] = {}
        self._arrivals: list[Planned] = []
        self._claimed: set[str] = set()
        self._made: set[str] = set()
        self._movable: dict[Entry, str] = {}
        # The written paths and their names on the host. Their records get the host's permissions and times
        # afterwards.
        self._written: dict[str, str] = {}
        self._updates: dict[str, FolderRecord | None] = {}
        self.notes: list[str] = []
        self._databases = [self._place(path) for path in pending if self._is_database(self._agreed(path))]
        self._in_use = self._databases_in_use()

        for path in sorted(pending, reverse=True):
            record = self._agreed(path)
            if record and (path not in tree or tree[path].directory != record.entry.directory):
                self._plan_removal(path, record)
        self._freed = {_folded(place) for place in self._removals}
        filled = parents(tree)
        for path in sorted(path for path in pending if path in tree):
            if not tree[path].directory:
                self._plan_file(path, tree[path])
            elif path not in filled or self._host.status(self._place(path)):
                self._plan_directory(path)
            else:
                # The folder is created along with the first file that is written into it, if there is one.
                self._updates[path] = FolderRecord(entry=tree[path], on_host=False)

    def steps(self) -> list[Planned]:
        """The steps, ordered so that a crash loses nothing: files are removed last, unless their names are needed
        earlier.
        """
        needed = {_folded(step.path) for step, _ in self._arrivals}
        first: list[Planned] = []
        last: list[Planned] = []
        for place, step in self._removals.items():
            in_the_way = not needed.isdisjoint(
                map(_folded, {place, *parents([place])} & self._removals.keys())
            )
            (first if in_the_way else last).append((step, lambda: None))
        planned = [*first, *self._arrivals, *last]
        for number, (step, _) in enumerate(planned):
            if step.action in ("write", "remove"):
                step.spare = posixpath.join(self._lasting_folder(step.path), self._hidden, str(number))
        return planned

    def verify(self) -> None:
        """Raise if a database was opened while the files were being staged."""
        if self._databases_in_use() - self._in_use:
            raise ChangedMeanwhile

    def records(self) -> dict[str, FolderRecord | None]:
        """The changes to the records, once the steps are taken."""
        for path, place in self._written.items():
            if (record := self._updates[path]) and (status := self._host.status(place)):
                on_disk = record.entry.with_status(status)
                first_mode = on_disk.mode if _is_usual(record.entry) else record.first_mode
                self._updates[path] = record.model_copy(
                    update={"on_disk": {"": on_disk}, "first_mode": first_mode}
                )
        return self._updates

    def _plan_removal(self, path: str, record: FolderRecord) -> None:
        place = self._place(path)
        status = self._host.status(place)
        self._updates[path] = None
        if not record.on_host or not status:
            return
        if record.entry.directory:
            if not stat.S_ISDIR(status.st_mode) or not record.on_disk:
                return
            if any(f"{place}/{name}" not in self._removals for name in self._host.names(place)):
                self._note(
                    Message(
                        "{path} holds files that the session does not have, so it was not deleted.", path=path
                    )
                )
                return
            self._removals[place] = Step("remove", place)
        elif why := self._reason_to_leave(path, record):
            self._note(Message("{reason}, so it was not deleted.", reason=why))
            earlier = record.left_alone or record
            self._updates[path] = FolderRecord(entry=record.entry, deleted=True, left_alone=earlier)
            return
        else:
            # Remove a database before its logs, so that no program ever sees it without them.
            self._removals[place] = Step("remove", place, expected=stamp(status))
            self._removals.update((step.path, step) for step in self._log_removals(place, record))
            if len(record.on_disk) == 1:
                self._movable[record.entry] = place
        kept = {"deleted": True, "stamp": (), "ownership": self._host.ownership(place)}
        self._updates[path] = record.model_copy(update=kept)

    def _plan_directory(self, path: str) -> None:
        place, entry, record = self._place(path), self._tree[path], self._agreed(path)
        status = self._host.status(place)
        if not status or not stat.S_ISDIR(status.st_mode) or _folded(place) in self._freed:
            self._need_directory(path)
        elif record and record.entry.directory and record.on_disk and record.entry.mode != entry.mode:
            old = status.st_mode & 0o777
            work = partial(
                self._host.set_directory_mode, place, _changed_mode(record, entry) & 0o077 | old & 0o700
            )
            self._arrivals.append((Step("set mode", place, old_mode=old), work))
            self._record_written(path, place)
        else:
            known = record if record and record.entry.directory else FolderRecord(entry=entry)
            self._updates[path] = known.model_copy(update={"entry": entry, "on_host": True})

    def _need_directory(self, path: str) -> None:
        if not path or (place := self._place(path)) in self._made:
            return
        self._need_directory(posixpath.dirname(path))
        if (status := self._host.status(place)) and _folded(place) not in self._freed:
            if stat.S_ISDIR(status.st_mode):
                return
            raise OSError(errno.ENOTDIR, Message("it is a link or a file in the folder"), place)
        entry = self._tree[path]
        mode, owner = self._access(entry, self._earlier_self(path, entry) or self._moved_folders.get(path))
        work = partial(self._host.make_directory, place, exact_mode(entry) if mode is None else mode, owner)
        self._arrivals.append((Step("make directory", place), work))
        self._made.add(place)
        self._record_written(path, place)

    def _plan_file(self, path: str, entry: Entry) -> None:
        self._refuse_log(path)
        self._need_directory(posixpath.dirname(path))
        place, record = self._place(path), self._agreed(path)
        known = record if record and record.on_host and not record.entry.directory else None
        status = None if _folded(place) in self._freed else self._host.status(place)
        earlier = self._records[path].left_alone if path in self._records else None
        if status and earlier and earlier.entry == entry:
            self._updates[path] = earlier
            return
        why = (
            self._reason_to_leave(path, known, entry)
            if status and known
            else Message("{path} changed in the folder", path=path)
        )
        if status and known and not why:
            expected = stamp(status)
            # Remove a database before its logs, so that a crash cannot leave it without them. Skip this if the old
            # and new files have the same stamp, because a rollback uses the stamps to tell them apart.
            if len(known.on_disk) > 1 and expected != [entry.size, entry.modified]:
                self._arrivals.append((Step("remove", place, expected=expected), lambda: None))
                expected = None
            # A stale log would be replayed into the new file.
            self._arrivals += [(step, lambda: None) for step in self._log_removals(place, known)]
            mode = (
                stat.S_IMODE(status.st_mode)
                if entry.mode == known.entry.mode
                else _changed_mode(known, entry)
            )
            self._write(Step("write", place, expected=expected), entry, mode, self._host.ownership(place))
        elif not status and not self._is_taken(place, entry):
            self._write(Step("write", place), entry, *self._access(entry, self._origin(path, entry)))
        elif self._host.holds(place, entry):
            pass
        else:
            beside = name_beside(place, lambda other: other in self._tree or self._is_taken(other, entry))
            self._write(
                Step("write", beside),
                entry,
                *self._access(entry, path if known else self._origin(path, entry)),
            )
            self._note(
                Message(
                    "{reason}, so it was left alone; this version is saved beside it as {name}.",
                    reason=why,
                    name=posixpath.basename(beside),
                )
            )
            # The record has no `on_disk` entry, so the next task reads the user's version from the folder.
            self._updates[path] = self._new_record(path).model_copy(update={"left_alone": earlier or known})
            return
        self._record_written(path, place)

    def _write(self, step: Step, entry: Entry, mode: int | None, owner: Ownership | None) -> None:
        moved = self._movable.pop(entry, None)

        def stage() -> None:
            # Use a hard link for a file that was only moved. It then keeps its inode and needs no disk space.
            if not (moved and self._host.link(moved, step.staged)):
                self._host.write(step.staged, content(self._blobs, entry), entry, mode, owner)

        self._claimed.add(self._spelling(step.path))
        self._arrivals.append((step, stage))

    def _reason_to_leave(self, path: str, record: FolderRecord, entry: Entry | None = None) -> str | None:
        """Why the host's file must not be deleted (or replaced, if `entry` is given), or `None` if it may be."""
        place = self._place(path)
        logs = {step.path.removeprefix(place) for step in self._log_removals(place, record)}
        logs = {
            suffix
            for suffix in logs & set(databases.LOGS)
            if os.path.getsize(self._host.root / (place + suffix))
        }
        as_read = logs == record.on_disk.keys() - {""} and all(
            self._host.holds(place + suffix, part)
            for suffix, part in (record.on_disk or {"": record.entry}).items()
        )
        if place in self._in_use or self._host.open_in_office(place):
            return Message("{path} is open in another program", path=path)
        # Closing a database merges its log into the file. The bytes change but the data does not, so that is not a
        # conflict.
        if not as_read and (logs or not self._host.holds(place, record.entry)):
            return Message("{path} changed in the folder", path=path)
        # A file that is read-only just because of its mode can still be moved, deleted or made writable, as in the
        # sandbox.
        protected = record.entry.mode & 0o200 or (
            entry and not entry.mode & 0o200 and entry.chunks != record.entry.chunks
        )
        return (
            Message("{path} is read-only", path=path)
            if protected and not os.access(self._host.root / place, os.W_OK)
            else None
        )

    def _log_removals(self, place: str, record: FolderRecord) -> list[Step]:
        suffixes = databases.SIDECARS if self._is_database(record) else ()
        found = {place + suffix: self._host.status(place + suffix) for suffix in suffixes}
        return [
            Step("remove", log, expected=stamp(status))
            for log, status in found.items()
            if status and stat.S_ISREG(status.st_mode) and log not in self._removals
        ]

    def _refuse_log(self, path: str) -> None:
        main = databases.database_of(path)
        if main and main in self._tree and self._holds_database(self._tree[main]):
            raise OSError(
                errno.EBUSY, Message("it is a database's log. Close the cell's connection to it"), path
            )

    def _is_taken(self, place: str, entry: Entry) -> bool:
        """Whether a name is in use. For a database, leftover logs under that name count too."""
        names = [place, *(place + suffix for suffix in databases.LOGS if self._holds_database(entry))]
        return self._spelling(place) in self._claimed or any(
            _folded(name) not in self._freed and self._host.status(name) for name in names
        )

    def _origin(self, path: str, entry: Entry) -> str | None:
        """The path of the user's file that this one brings back, moves or copies."""
        return self._earlier_self(path, entry) or self._by_content.get(entry.chunks or entry.modified)

    def _earlier_self(self, path: str, entry: Entry) -> str | None:
        """The key of the record of the deleted file or folder that `entry` brings back."""
        for key in (path, _displaced_key(path, entry)):
            old = record.entry if (record := self._records.get(key)) and record.deleted else None
            if old and entry.same_content(old) and (not entry.directory or entry.mode == old.mode):
                return key
        return None

    @cached_property
    def _by_content(self) -> dict[object, str]:
        """The paths of the folder's files, by content. Empty files are told apart by their modification times."""
        entries = {path: r.entry for path, r in self._records.items() if r.on_disk and not r.entry.directory}
        return {key: path for path, entry in entries.items() if (key := entry.chunks or entry.modified)}

    @cached_property
    def _moved_folders(self) -> dict[str, str]:
        """The old path of each renamed folder, by its new path.

        A folder is recognised by a file in it, or by its time.
        """
        gone = {p: r.entry for p in self._pending if p not in self._tree and (r := self._agreed(p))}
        new = {path: self._tree[path] for path in self._pending if path in self._tree}
        earlier = dict(_folder_marks(gone))
        return {folder: earlier[mark] for mark, folder in _folder_marks(new) if mark in earlier}

    def _access(self, entry: Entry, origin: str | None) -> tuple[int | None, Ownership | None]:
        """The permissions and the owner that a new file takes from its origin."""
        if not origin or not (record := self._records[origin]).on_disk:
            return None, None
        owner = record.ownership if record.deleted else self._host.ownership(self._place(origin))
        return record.on_disk[""].mode if entry.mode == record.entry.mode else _changed_mode(
            record, entry
        ), owner

    def _lasting_folder(self, place: str) -> str:
        """The nearest folder above `place` that is there both before and after the switch."""
        while (place := posixpath.dirname(place)) in self._made or place in self._removals:
            pass
        return place

    def _databases_in_use(self) -> set[str]:
        places = {self._host.root / place: place for place in self._databases}
        return {places[used] for used in databases.in_use(places)}

    def _is_database(self, record: FolderRecord | None) -> bool:
        return bool(record and record.on_host and self._holds_database(record.entry))

    def _holds_database(self, entry: Entry) -> bool:
        return holds_database(self._blobs, entry)

    def _agreed(self, path: str) -> FolderRecord | None:
        record = self._records.get(path)
        return record if record and not record.deleted else None

    def _place(self, path: str) -> str:
        """The path with the names that it has on the host, which may not be UTF-8."""
        folder, name = posixpath.split(path)
        record = self._records.get(path)
        name = os.fsdecode(record.name) if record and record.name else name
        return f"{self._place(folder)}/{name}" if folder else name

    def _new_record(self, path: str) -> FolderRecord:
        entry, earlier = self._tree[path], self._records.get(path)
        if not earlier:
            return FolderRecord(entry=entry)
        if (deleted := self._updates.get(path) or earlier).deleted:
            self._updates[_displaced_key(path, deleted.entry)] = deleted
        same_kind = earlier.entry.directory == entry.directory
        return FolderRecord(
            entry=entry, name=earlier.name, first_mode=earlier.first_mode if same_kind else None
        )

    def _record_written(self, path: str, place: str) -> None:
        self._updates[path], self._written[path] = self._new_record(path), place

    def _note(self, note: Message) -> None:
        self.notes.append(one_line(note))


def _displaced_key(path: str, entry: Entry) -> str:
    """The key under which a deleted file's record is kept for an undo, once another file has taken its path.

    It contains two slashes in a row, so it cannot clash with a real path.
    """
    return f"{path}//{'' if entry.directory else entry.modified}"


def _is_usual(entry: Entry) -> bool:
    return entry.mode == (PROGRAM_MODE if entry.directory else FILE_MODE)


def _changed_mode(record: FolderRecord, entry: Entry) -> int:
    """The permissions to set on the host when `entry` has a different mode from the record's."""
    return record.first_mode if record.first_mode and _is_usual(entry) else entry.mode


def _folder_marks(tree: Tree) -> Iterator[tuple[object, str]]:
    """The features that identify a folder of `tree` even after a rename, each with the folder's path."""
    for path, entry in tree.items():
        folder, name = posixpath.split(path)
        if folder in tree:
            yield (tree[folder].mode, name, entry.chunks), folder
        if entry.directory and entry.modified:
            yield (entry.mode, entry.modified), path


def _folded(place: str) -> str:
    return unicodedata.normalize("NFC", place).casefold()
