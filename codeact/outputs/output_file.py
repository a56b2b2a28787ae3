"""Writes a file that the user has named. It is replaced only on request, and never if it is an input."""

import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from codeact.errors import FileError, UsageError, os_reason
from codeact.messages import Message
from codeact.runtime.manifest import Entry
from codeact.runtime.sources import PARTIAL, PathLike
from codeact.settings import config_path
from codeact.workspace.host_files import HostFolder, name_beside


@dataclass(frozen=True)
class ProtectedFiles:
    """The files that an output must never replace: the inputs, the store and the settings.

    `home` is the store. A folder in `places` protects everything inside it. `names` are the names of inputs whose
    location is unknown, and protect every file with that name.
    """

    home: Path
    places: Collection[PathLike] = ()
    names: Collection[str] = ()

    def refusal(self, path: Path) -> Message | None:
        """The message that says why the file may not be replaced, or `None` if it is not protected."""
        real = Path(os.path.realpath(path))
        # Files are compared by identity, so that no link and no other spelling of a path makes a difference.
        around = {
            _identity(p) for p in (real, *real.parents, *Path(os.path.realpath(path.parent), "_").parents)
        }
        around.discard(None)
        if _identity(self.home) in around or _identity(config_path()) in around:
            return Message(
                "{path} belongs to codeact's store or settings, so it is never replaced. Choose another name.",
                path=path,
            )
        if any(_identity(place) in around for place in self.places):
            return Message("{path} is an input, so it is never replaced. Choose another name.", path=path)
        if path.name in self.names or real.name in self.names:
            return Message(
                "{path} has the name of an input, so it is never replaced. Choose another name.", path=path
            )
        return None


class OutputFile:
    """A file to write. The constructor checks the name, so call it before the work. Writing checks the name again.

    `earlier` holds the checksums of what the same job wrote to this path before. A file that still has one of
    these checksums may be replaced without `overwrite`.
    """

    def __init__(
        self,
        path: PathLike,
        protected: ProtectedFiles,
        overwrite: bool = False,
        earlier: Collection[str] = (),
    ) -> None:
        self.path = Path(os.path.expanduser(path))
        self._protected, self._overwrite, self._earlier = protected, overwrite, earlier
        check_folder(self.path.parent)
        with self._errors():
            self._replaces()

    def write(self, content: Iterable[bytes]) -> Path:
        """Write the file atomically: on an error, the existing file is unchanged. Returns its path."""
        with self._errors(), self._draft(content) as (host, draft):
            if self._replaces():
                host.rename(draft, self.path.name)
            else:
                host.publish(draft, self.path.name)
        return self.path

    def write_beside(self, content: Iterable[bytes]) -> Path:
        """Write the file under a similar name that is free, and return that path."""
        with self._errors(), self._draft(content) as (host, draft):
            return self.path.with_name(publish_beside(host, draft, self.path.name, host.status))

    def create(self) -> int | None:
        """Create the file empty and return its descriptor, or return `None` if the name is taken."""
        with self._errors():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                return os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666)
        return None

    def _replaces(self) -> bool:
        """Whether writing would replace an existing file. Raises an error if that file may not be replaced."""
        path = self.path
        try:
            is_link = stat.S_ISLNK(os.lstat(path).st_mode)
        except FileNotFoundError:
            return False
        if refusal := self._protected.refusal(path):
            raise UsageError(refusal)
        if os.path.exists(path) and not os.path.isfile(path):
            raise UsageError(Message("{path} is a folder or a special file. Choose another name.", path=path))
        if not self._overwrite and (is_link or not self._earlier or checksum(path) not in self._earlier):
            raise FileExistsError
        if not is_link and not os.access(path, os.W_OK):
            raise FileError(Message("{path} is read-only. Choose another name.", path=path))
        return True

    @contextmanager
    def _draft(self, content: Iterable[bytes]) -> Iterator[tuple[HostFolder, str]]:
        """Write the content to a hidden file beside the output, with the permissions of the existing file."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        host, name = HostFolder(self.path.parent), self.path.name
        old = host.status(name)
        mode = stat.S_IMODE(old.st_mode) & 0o777 if old and stat.S_ISREG(old.st_mode) else None
        with draft_in(host, "") as draft:
            host.write(draft, content, Entry(), mode, host.ownership(name))
            yield host, draft

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except FileExistsError:
            raise UsageError(
                Message(
                    "{path} exists. Choose another name, or replace it with --overwrite (in Python, "
                    "overwrite=True).",
                    path=self.path,
                )
            ) from None
        except OSError as error:
            raise FileError(
                Message("Cannot write {path}: {reason}.", path=self.path, reason=os_reason(error))
            ) from None


def check_folder(folder: Path | None) -> None:
    """Raise unless files can be saved in `folder`, which need not exist yet."""
    if folder is None:
        return
    path = Path(os.path.expanduser(folder)).absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise FileError(
            Message(
                "Cannot save in {folder}: {nearest} is not a folder that you may write. Choose another place.",
                folder=folder,
                nearest=nearest,
            )
        )


def checksum(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def draft_in(host: HostFolder, folder: str) -> Iterator[str]:
    """A hidden name for a file that is still being written. If the file is left there, it is removed afterwards."""
    draft = os.path.join(folder, PARTIAL + secrets.token_hex(6))
    try:
        yield draft
    finally:
        with suppress(OSError):
            host.remove(draft)


def publish_beside(host: HostFolder, draft: str, path: str, taken: Callable[[str], object]) -> str:
    """Give a draft the name `path` or, if that is taken, a similar name. Returns the name."""
    while True:
        with suppress(FileExistsError):
            host.publish(draft, name := name_beside(path, taken) if taken(path) else path)
            return name


def _identity(path: PathLike) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        status = os.stat(os.path.expanduser(path))
        return status.st_dev, status.st_ino
    return None
