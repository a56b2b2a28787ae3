"""Finds and reads the user's files, so that they can be copied into a workspace."""

import os
import re
import stat
import subprocess
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from codeact.errors import FileError, UsageError, os_reason
from codeact.language import warn
from codeact.messages import Message
from codeact.runtime import databases
from codeact.runtime.manifest import INTERNAL, is_normal
from codeact.text import listed

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

#: The prefix of the temporary files and folders that codeact is still writing.
STAGING = f"{INTERNAL}-"
PARTIAL = f"{STAGING}partial-"
_NOT_UTF8 = re.compile("[\udc80-\udcff]")


class Source(NamedTuple):
    """A file or folder on the host. For a database, `logs` are the suffixes of the sidecar files next to it."""

    place: Path
    status: os.stat_result
    logs: tuple[str, ...] = ()

    @property
    def is_directory(self) -> bool:
        """Whether it is a folder."""
        return stat.S_ISDIR(self.status.st_mode)

    def parts(self) -> dict[str, tuple[Path, os.stat_result]]:
        """The file and its non-empty logs, by suffix. The file itself has the suffix ""."""
        parts = {"": (self.place, self.status)}
        for suffix in (suffix for suffix in self.logs if suffix in databases.LOGS):
            with suppress(FileNotFoundError):
                if (status := os.lstat(f"{self.place}{suffix}")).st_size:
                    parts[suffix] = Path(f"{self.place}{suffix}"), status
        return parts


@dataclass
class Scan:
    """A folder's contents, by the paths that cells use. `skipped` gives the reason for each path that is left out."""

    found: dict[str, Source] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    renamed: list[str] = field(default_factory=list)
    #: The paths in `skipped` that are symbolic links.
    links: set[str] = field(default_factory=set)
    #: The folders whose contents are unknown.
    unreadable: set[str] = field(default_factory=set)
    partial: list[Path] = field(default_factory=list)

    def notes(self, is_news: Callable[[str], bool] = bool) -> list[str]:
        """Notes for the user on the paths that were left out or renamed. `is_news` filters out those already told."""
        notes: list[str] = []
        reasons = (Message("{path} ({reason})", path=path, reason=why) for path, why in self.skipped.items())
        if skipped := [reason for reason in reasons if is_news(reason)]:
            notes.append(Message("These were left out of the session: {paths}.", paths=listed(skipped)))
        if renamed := list(filter(is_news, self.renamed)):
            notes.append(
                Message(
                    "These have names that are not UTF-8, so cells know them as: {paths}.",
                    paths=listed(renamed),
                )
            )
        return notes


def is_clutter(name: str) -> bool:
    """Whether a name is one of version control's, Finder's, Office's or codeact's own files."""
    return name in (".git", ".DS_Store", INTERNAL) or name.startswith(("~$", ".~lock.", STAGING))


def gather(paths: Paths, on_note: Callable[[str], object] = warn) -> dict[str, Source]:
    """Map each workspace path to its source. A file goes in under its name, and a folder with all its contents."""
    scanned = Scan()
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not isinstance(given, str | os.PathLike):
            raise UsageError(Message("`files` holds paths, and {given!r} is not one.", given=given))
        place = existing(given)
        name = readable_name(own_name := Path(os.path.abspath(given)).name)
        if not is_normal(name):
            raise FileError(
                Message("{given!r} has no name that a workspace can hold. Rename it.", given=os.fspath(given))
            )
        if name != own_name:
            scanned.renamed.append(name)
        source = Source(place, place.stat())
        _add(scanned, name, source._replace(logs=logs_of(source, lambda log: log.is_file())))
        if source.is_directory:
            _walk(scanned, place, f"{name}/")
    for note in scanned.notes():
        on_note(note)
    # A pattern such as `data/*` also matches a database's logs. Leave them out, since they come with the database.
    return {
        path: source
        for path, source in scanned.found.items()
        if not ((main := scanned.found.get(databases.database_of(path) or "")) and main.logs)
    }


def scan(root: Path, hidden: bool = True) -> Scan:
    """The files and folders under `root`.

    Links are not followed. Unless `hidden` is true, hidden files are skipped.
    """
    scanned = Scan()
    _walk(scanned, root, "", hidden)
    return scanned


def logs_of(source: Source, exists: Callable[[Path], bool]) -> tuple[str, ...]:
    """The suffixes of the sidecars beside `source`, if it is a database."""
    if source.is_directory or not databases.could_be_database(source.status.st_size):
        return ()
    if suffixes := [suffix for suffix in databases.SIDECARS if exists(Path(f"{source.place}{suffix}"))]:
        with suppress(FileError), reading(source.place) as file:
            if databases.is_database(file.read(databases.HEADER_BYTES)):
                return tuple(suffixes)
    return ()


def readable_name(name: str, taken: Collection[str] = ()) -> str:
    """A valid UTF-8 name for a file. Other names are decoded as GB18030 or, if that fails, given %XX escapes."""
    if not _NOT_UTF8.search(name):
        return name
    with suppress(UnicodeError):
        if (decoded := os.fsencode(name).decode("gb18030")) not in taken:
            return decoded
    return _NOT_UTF8.sub(lambda byte: f"%{ord(byte[0]) & 255:X}", name)


def existing(given: PathLike) -> Path:
    """The resolved path of a file or folder. Raises `FileError` for anything else."""
    try:
        path = Path(given).expanduser().resolve(strict=True)
    except FileNotFoundError:
        raise FileError(
            Message("No such file or folder: {given}. Check the path.", given=os.fspath(given))
        ) from None
    except (OSError, RuntimeError, ValueError) as error:
        raise FileError(
            Message("Cannot read {given!r}: {error}", given=os.fspath(given), error=error)
        ) from None
    if not (path.is_file() or path.is_dir()):
        raise FileError(
            Message(
                "{given} is a special file. Only files and folders can go in a sandbox.",
                given=os.fspath(given),
            )
        )
    return path


def check_mounts(mounts: Mapping[str, PathLike] | None) -> dict[str, Path]:
    """The mounts with their paths resolved. Raises if a name or a path cannot be used."""
    if mounts and not isinstance(mounts, Mapping):
        raise UsageError(Message("`mounts` gives each path a name, like {'archive': '/srv/archive'}."))
    for name in mounts or ():
        if not isinstance(name, str) or not is_normal(name):
            raise FileError(
                Message("{name!r} cannot name a mount. Give a plain name, like 'archive'.", name=name)
            )
    return {name: mountable(existing(path)) for name, path in (mounts or {}).items()}


def mounts_as_given(mounts: Mapping[str, PathLike] | None) -> dict[str, Path]:
    """Like `check_mounts`, but links are kept, so that a session can follow one such as `latest.csv`."""
    check_mounts(mounts)
    return {name: mountable(Path(path).expanduser().absolute()) for name, path in (mounts or {}).items()}


def mountable(place: Path) -> Path:
    """Return `place`, or raise `FileError` if Docker cannot mount it."""
    if _NOT_UTF8.search(str(place)):
        raise FileError(
            Message(
                "Docker cannot mount {place!r}, since its path is not UTF-8. Rename it.", place=str(place)
            )
        )
    return place


@contextmanager
def reading(path: Path, start: int = 0) -> Iterator[BinaryIO]:
    """The file's bytes from `start` on, as a stream."""
    try:
        if _may_hold_locks_on(path):
            # Read in a subprocess. Closing any descriptor of a file releases all of this process's locks on it,
            # which would break an SQLite connection that the caller has open.
            command = ["tail", "-c", f"+{start + 1}", os.path.abspath(path)]
            with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reader:
                yield cast(BinaryIO, reader.stdout)
        else:
            with open(path, "rb") as file:
                file.seek(start)
                yield file
    except OSError as error:
        raise FileError(
            Message("Cannot read {path}: {reason}.", path=path, reason=os_reason(error))
        ) from None


def _may_hold_locks_on(path: Path) -> bool:
    if databases.could_be_database((status := os.stat(path)).st_size):
        for descriptor in os.listdir("/dev/fd"):
            with suppress(OSError):
                if os.path.samestat(os.fstat(int(descriptor)), status):
                    return True
    return False


def _walk(scanned: Scan, root: Path, prefix: str, hidden: bool = True) -> None:
    pending = [(root, prefix)]
    while pending:
        folder, prefix = pending.pop()
        try:
            statuses = _statuses(folder, scanned.partial)
        except OSError as error:
            if folder == root:
                raise FileError(
                    Message("Cannot read {path}: {reason}.", path=root, reason=os_reason(error))
                ) from None
            scanned.skipped[prefix] = os_reason(error)
            scanned.unreadable.add(prefix.removesuffix("/"))
            continue
        taken, sidecars = set(statuses), set[str]()
        files = {name for name, status in statuses.items() if stat.S_ISREG(status.st_mode)}
        # Sorting puts a database before its sidecar files.
        for name in (
            name for name in sorted(statuses) if name not in sidecars and (hidden or name[0] != ".")
        ):
            source, readable = Source(folder / name, statuses[name]), readable_name(name, taken)
            path = prefix + readable
            if stat.S_ISLNK(source.status.st_mode):
                scanned.skipped[path] = Message("a link")
                scanned.links.add(path)
            elif name not in files and not source.is_directory:
                scanned.skipped[path] = Message("a special file")
            elif not is_normal(path) or (readable != name and readable in taken):
                scanned.skipped[path] = Message("its name is too long, or is taken")
            else:
                logs = logs_of(source, lambda log: log.name in files)  # noqa: B023
                sidecars.update(name + suffix for suffix in logs)
                _add(scanned, path, source._replace(logs=logs))
                taken.add(readable)
                scanned.renamed += [path] * (readable != name)
                pending += [(source.place, f"{path}/")] * source.is_directory


def _statuses(folder: Path, partial: list[Path]) -> dict[str, os.stat_result]:
    statuses = {}
    with os.scandir(folder) as items:
        for item in items:
            with suppress(FileNotFoundError):
                if not is_clutter(item.name):
                    statuses[item.name] = item.stat(follow_symlinks=False)
                elif item.name.startswith(PARTIAL):
                    partial.append(Path(item.path))
    return statuses


def _add(scanned: Scan, path: str, source: Source) -> None:
    other = scanned.found.setdefault(path, source)
    if other.place != source.place and not (other.is_directory and source.is_directory):
        raise FileError(
            Message(
                "Two files are named {path!r}: {first} and {second}. Rename one.",
                path=path,
                first=other.place,
                second=source.place,
            )
        )
