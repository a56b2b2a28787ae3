"""File operations inside the user's folder. They never follow a link, or replace a file by accident."""

import errno
import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from codeact.errors import FileError
from codeact.messages import Message
from codeact.runtime import sources
from codeact.runtime.blobs import digest_of
from codeact.runtime.manifest import CHUNK, FILE_MODE, PROGRAM_MODE, Entry
from codeact.store.folder_records import Ownership

_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)
_ACCESS_LIST = "system.posix_acl_access"


class HostFolder:
    """A folder on the host.

    Paths are relative to `root`. Listings are cached, so use a new object for each operation.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._listings: dict[str, set[str]] = {}

    def status(self, path: str) -> os.stat_result | None:
        """The path's status, or `None` if it does not exist or one of its parents is a link or a file."""
        with suppress(FileNotFoundError, NotADirectoryError), self._parent(path) as (directory, name):
            return os.stat(name, dir_fd=directory, follow_symlinks=False)
        return None

    def names(self, folder: str) -> set[str]:
        if folder not in self._listings:
            self._listings[folder] = set(os.listdir(self.root / folder))
        return self._listings[folder]

    def holds(self, path: str, entry: Entry) -> bool:
        """Whether the path is a file with the entry's content."""
        status = self.status(path)
        if not status or not stat.S_ISREG(status.st_mode) or status.st_size != entry.size:
            return False
        # On a file system that ignores case or accents, the path may have matched a different file, so check the
        # exact names.
        parts = path.split("/")
        if not all(name in self.names("/".join(parts[:depth])) for depth, name in enumerate(parts)):
            return False
        with suppress(FileError), sources.reading(self.root / path) as file:
            return all(digest_of(file.read(CHUNK)) == digest for digest in entry.chunks)
        return False

    def open_in_office(self, path: str) -> bool:
        """Whether Office or LibreOffice has a lock file for the path.

        Word drops the first characters of long names there.
        """
        folder, name = posixpath.split(path)
        locks = (*(f"~${name[cut:]}" for cut in (0, 1, 2)), f".~lock.{name}#")
        return not self.names(folder).isdisjoint(locks)

    def ownership(self, path: str) -> Ownership | None:
        if not (status := self.status(path)):
            return None
        attributes = {}
        # Python has no xattr functions on macOS, and some file systems have no extended attributes.
        with suppress(OSError, AttributeError):
            for name in os.listxattr(self.root / path, follow_symlinks=False):
                if name == _ACCESS_LIST or (name.startswith("user.") and name.isascii()):
                    attributes[name] = os.getxattr(self.root / path, name, follow_symlinks=False)
        return Ownership(user=status.st_uid, group=status.st_gid, attributes=attributes)

    def write(
        self,
        path: str,
        content: Iterable[bytes],
        entry: Entry,
        mode: int | None,
        owner: Ownership | None = None,
    ) -> None:
        """Write a new file. If `mode` is `None`, `exact_mode` decides its permissions."""
        mode = exact_mode(entry) if mode is None else mode
        at_first = 0o600 if mode is not None else 0o777 if entry.executable else 0o666
        with self._parent(path) as (directory, name):
            descriptor = os.open(name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, at_first, dir_fd=directory)
        with open(descriptor, "wb") as file:
            file.writelines(content)
            file.flush()
            _set_access(descriptor, mode, owner)
            if entry.modified is not None:
                with suppress(OSError):
                    os.utime(descriptor, ns=(entry.modified, entry.modified))
            os.fsync(descriptor)

    def make_directory(self, path: str, mode: int | None = None, owner: Ownership | None = None) -> None:
        with self._parent(path) as (directory, name):
            os.mkdir(name, 0o777 if mode is None else 0o700, dir_fd=directory)
        if mode is not None:
            self.set_directory_mode(path, mode, owner)

    def set_directory_mode(self, path: str, mode: int, owner: Ownership | None = None) -> None:
        with self._parent(f"{path}/") as (directory, _):
            _set_access(directory, os.fstat(directory).st_mode & 0o7000 | mode, owner)

    def link(self, source: str, target: str) -> bool:
        """Create a hard link. Returns False if the file system cannot."""
        with self._parent(source) as (origin, old), self._parent(target) as (destination, new):
            try:
                os.link(old, new, src_dir_fd=origin, dst_dir_fd=destination, follow_symlinks=False)
            except OSError as error:
                if error.errno not in (*_NO_HARD_LINKS, errno.EXDEV):
                    raise
                return False
        return True

    def rename(self, source: str, target: str) -> None:
        """Rename, replacing the target."""
        with self._parent(source) as (origin, old), self._parent(target) as (destination, new):
            os.rename(old, new, src_dir_fd=origin, dst_dir_fd=destination)

    def publish(self, source: str, target: str) -> None:
        """Rename a file to a name that is free, or raise `FileExistsError`."""
        if self.link(source, target):
            self.remove(source)
        elif self.status(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        else:
            self.rename(source, target)

    def remove(self, path: str) -> None:
        """Remove a file or an empty directory."""
        with self._parent(path) as (directory, name):
            is_directory = stat.S_ISDIR(os.stat(name, dir_fd=directory, follow_symlinks=False).st_mode)
            (os.rmdir if is_directory else os.unlink)(name, dir_fd=directory)

    def flush(self, folder: str) -> None:
        """Flush a directory's entries to disk, if its file system supports that."""
        with suppress(OSError), self._parent(posixpath.join(folder, "")) as (directory, _):
            os.fsync(directory)

    @contextmanager
    def _parent(self, path: str) -> Iterator[tuple[int, str]]:
        """Open the directory that contains `path`, and yield its descriptor and the file's name.

        Operations through the descriptor cannot be redirected by a link that is created later.
        """
        *folders, name = path.split("/")
        directory = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for folder in folders:
                outer, directory = directory, _enter(directory, folder)
                os.close(outer)
            yield directory, name
        finally:
            os.close(directory)


def exact_mode(entry: Entry) -> int | None:
    """The permissions for a new file or directory, or `None` if it has the default ones and the umask should
    decide.
    """
    return (
        None
        if entry.mode in ((PROGRAM_MODE,) if entry.directory else (FILE_MODE, PROGRAM_MODE))
        else entry.mode
    )


def name_beside(path: str, taken: Callable[[str], object]) -> str:
    """The first of "a (codeact).txt", "a (codeact 2).txt" and so on that is not taken."""
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(sources.readable_name(name))
    stem, suffix = stem.encode()[:200].decode(errors="ignore"), suffix[:10]
    names = (f"{stem} (codeact{f' {number}' if number > 1 else ''}){suffix}" for number in count(1))
    return next(other for name in names if not taken(other := posixpath.join(folder, name)))


def _set_access(descriptor: int, mode: int | None, owner: Ownership | None) -> None:
    """Set the owner and mode where possible.

    Some file systems have neither, and only root may change a file's owner.
    """
    if owner and mode is not None:
        with suppress(OSError):
            os.fchown(descriptor, owner.user, -1)
        try:
            os.fchown(descriptor, -1, owner.group)
            for name, value in owner.attributes.items():
                os.setxattr(descriptor, name, value)
        except OSError:
            # The file may now have a different group, so give that group no more rights than everyone else has.
            mode &= ~0o070 | (mode & 0o007) << 3
    if mode is not None:
        with suppress(OSError):
            os.fchmod(descriptor, mode)


def _enter(directory: int, folder: str) -> int:
    try:
        return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=directory)
    except OSError as error:
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            raise OSError(errno.ENOTDIR, Message("{folder!r} is a link or a file", folder=folder)) from None
        raise
