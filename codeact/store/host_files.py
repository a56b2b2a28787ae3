"""Writing into a folder of the user's: whole or not at all, through no link, and never over a stranger."""

import errno
import os
import posixpath
import re
import secrets
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from codeact.container.blobs import digest_of
from codeact.container.tree import CHUNK, Entry

# Programs, and files that a shell, an interpreter or a double click would run.
_SCRIPT = re.compile(
    r"\.(app|applescript|(ba|c|fi|k|z)?sh|bat|cmd|com|command|cpl|desktop|dll|docm|dylib|exe|hta|jar|m?jse?|lnk"
    r"|lua|mk|msi|php|pl|psm?1|pth|py[cdwz]?|rb?|reg|sc(f|pt|r)|so|url|vb[es]|wsf|xl[as]m)$"
    r"|^(gnumake|make|just)file$"
)
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")
PARTIAL = ".codeact-partial-"


def hazard(path: str, entry: Entry, start: bytes) -> str | None:
    """Why a person should see this file before it lands in their folder. `start` is its first bytes."""
    # Windows drops a name's trailing dots and spaces, and reads a backslash as a separator.
    parts = path.replace("\\", "/").split("/")
    name = parts[-1].rstrip(". ").lower()
    if any(part.startswith(".") for part in parts):
        return "a hidden path"
    if entry.executable or start.startswith(_PROGRAM_STARTS):
        return "an executable"
    return "a script" if _SCRIPT.search(name) else None


class Spot:
    """One name in an open directory, which no link that appears later can redirect."""

    def __init__(self, directory: int, name: str, way: Sequence[tuple[int, str]]) -> None:
        self._directory, self._name, self._way = directory, name, way

    def status(self) -> os.stat_result | None:
        try:
            return os.stat(self._name, dir_fd=self._directory, follow_symlinks=False)
        except FileNotFoundError:
            return None

    def holds(self, entry: Entry) -> bool:
        status = self.status()
        if not status or not stat.S_ISREG(status.st_mode) or status.st_size != entry.size:
            return False
        # Where case or accents make no difference, this may be another file than the one meant.
        if not all(name in os.listdir(directory) for directory, name in self._way):
            return False
        with open(os.open(self._name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=self._directory), "rb") as file:
            return all(digest_of(file.read(CHUNK)) == digest for digest in entry.chunks)

    def locked(self) -> bool:
        """Whether Office has it open, or it may not be written. Word shortens long names in its lock files."""
        locks = (*(f"~${self._name[cut:]}" for cut in (0, 1, 2)), f".~lock.{self._name}#")
        if any(os.access(lock, os.F_OK, dir_fd=self._directory) for lock in locks):
            return True
        return not os.access(self._name, os.W_OK, dir_fd=self._directory)

    def create(self, content: Iterable[bytes], executable: bool) -> str:
        """Write a new file, under this name or, if that is taken however it is spelled, beside it."""
        with self._staged(content, 0o777 if executable else 0o666) as partial:
            return next(name for name in self._names() if self._publish(partial, name))

    def replace(self, content: Iterable[bytes], executable: bool, expected: Entry) -> bool:
        """Replace the file if it still holds `expected`. It keeps its permissions."""
        with self._staged(content, 0o600) as partial:
            status = self.status()
            if not status or not self.holds(expected):
                return False
            mode = stat.S_IMODE(status.st_mode)
            if executable != expected.executable:
                mode = mode | (mode & 0o444) >> 2 if executable else mode & ~0o111
            # Not every file system has owners and modes.
            with suppress(OSError):
                os.chown(partial, status.st_uid, status.st_gid, dir_fd=self._directory)
            with suppress(OSError):
                os.chmod(partial, mode, dir_fd=self._directory)
            self._rename(partial, self._name)
            return True

    def remove(self) -> None:
        os.unlink(self._name, dir_fd=self._directory)

    def remove_if_empty(self) -> None:
        with suppress(OSError):
            os.rmdir(self._name, dir_fd=self._directory)

    def _names(self) -> Iterator[str]:
        yield self._name
        stem, suffix = posixpath.splitext(self._name)
        stem = stem.encode()[:200].decode(errors="ignore")
        for number in count(1):
            yield f"{stem} (codeact{f' {number}' if number > 1 else ''}){suffix}"

    def _publish(self, partial: str, name: str) -> bool:
        here = self._directory
        try:
            try:
                os.link(partial, name, src_dir_fd=here, dst_dir_fd=here, follow_symlinks=False)
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS):
                    raise
                # This file system has no hard links: claim the name, then fill it.
                os.close(os.open(name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666, dir_fd=here))
                self._rename(partial, name)
        except FileExistsError:
            return False
        return True

    def _rename(self, old: str, new: str) -> None:
        os.rename(old, new, src_dir_fd=self._directory, dst_dir_fd=self._directory)

    @contextmanager
    def _staged(self, content: Iterable[bytes], mode: int) -> Iterator[str]:
        partial = PARTIAL + secrets.token_hex(8)
        descriptor = os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode, dir_fd=self._directory)
        try:
            with open(descriptor, "wb") as file:
                file.writelines(content)
                file.flush()
                os.fsync(descriptor)
            yield partial
        finally:
            with suppress(FileNotFoundError):
                os.unlink(partial, dir_fd=self._directory)


@contextmanager
def spot(root: Path, path: str, make: bool = False) -> Iterator[Spot]:
    """The place of `path` under `root`. Raises `OSError` where the way there leads through a link."""
    *folders, name = path.split("/")
    with ExitStack() as opened:
        directory, way = os.open(root, os.O_RDONLY | os.O_DIRECTORY), []
        opened.callback(os.close, directory)
        for folder in folders:
            way.append((directory, folder))
            directory = _enter(directory, folder, make)
            opened.callback(os.close, directory)
        yield Spot(directory, name, [*way, (directory, name)])


def _enter(directory: int, folder: str, make: bool) -> int:
    if make:
        with suppress(FileExistsError):
            os.mkdir(folder, dir_fd=directory)
    try:
        return os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=directory)
    except OSError as error:
        if error.errno in (errno.ENOTDIR, errno.ELOOP):
            raise OSError(errno.ENOTDIR, f"{folder!r} is a link or a file") from None
        raise
