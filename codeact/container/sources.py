"""The user's own files, on their way into a workspace."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from codeact.container.paths import is_internal, is_normal
from codeact.errors import FileError, UsageError

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def is_clutter(name: str) -> bool:
    """Version control's, Finder's and Office's own files."""
    return name in (".git", ".DS_Store") or name.startswith(("~$", ".~lock.")) or is_internal(name)


def gather(paths: Paths) -> dict[str, Path]:
    """Where each goes in the workspace: a file under its name, a folder under its name with all inside."""
    found: dict[str, Path] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if not isinstance(given, str | os.PathLike):
            raise UsageError(f"`files` holds paths, and {given!r} is not one.")
        source = existing(given)
        name = Path(os.path.abspath(given)).name
        inside = {f"{name}/{p}": source / p for p, _ in walk(source)} if source.is_dir() else {name: source}
        for path, file in inside.items():
            if not is_normal(path):
                raise FileError(f"The name {path!r} is too long or is not valid Unicode. Rename it.")
            if found.setdefault(path, file) != file:
                raise FileError(f"Two files are named {path!r}: {found[path]} and {file}. Rename one.")
    return found


def existing(given: PathLike) -> Path:
    try:
        path = Path(given).expanduser().resolve(strict=True)
    except FileNotFoundError:
        raise FileError(f"No such file or folder: {os.fspath(given)}. Check the path.") from None
    except (OSError, RuntimeError, ValueError) as error:
        raise FileError(f"Cannot read {os.fspath(given)!r}: {error}") from None
    if not (path.is_file() or path.is_dir()):
        raise FileError(f"{os.fspath(given)} is a special file. Only files and folders can go in a sandbox.")
    return path


def walk(root: Path) -> Iterator[tuple[str, os.stat_result]]:
    """The regular files under `root`, by relative path. Links are not followed."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not is_clutter(name))
        for name in sorted(name for name in names if not is_clutter(name)):
            path = Path(folder, name)
            try:
                status = path.lstat()
            except OSError:
                continue
            if stat.S_ISREG(status.st_mode):
                yield path.relative_to(root).as_posix(), status


def check_mounts(mounts: Mapping[str, PathLike] | None) -> dict[str, Path]:
    if mounts and not isinstance(mounts, Mapping):
        raise UsageError("`mounts` gives each path a name, like {'archive': '/srv/archive'}.")
    for name in mounts or ():
        if not isinstance(name, str) or not is_normal(name):
            raise FileError(f"{name!r} cannot name a mount. Give a plain name, like 'archive'.")
    return {name: existing(path) for name, path in (mounts or {}).items()}


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror}.") from None
