"""Paths inside the workspace. Whatever names one, the caller or the guest, passes through here."""

import os
import posixpath

from codeact.errors import FileError, UsageError

MAX_PATH_BYTES = 1024
_MAX_NAME_BYTES = 255
# codeact's own part of the workspace. It is saved and restored, but is none of the user's concern.
INTERNAL = ".codeact"
PACKAGES = f"{INTERNAL}/packages"


def is_normal(path: str) -> bool:
    """Whether `path` is relative, stays inside, and has only one spelling."""
    try:
        encoded = path.encode()
    except UnicodeEncodeError:
        return False
    parts = encoded.split(b"/")
    return (
        len(encoded) <= MAX_PATH_BYTES
        and b"\0" not in encoded
        and all(part not in (b"", b".", b"..") and len(part) <= _MAX_NAME_BYTES for part in parts)
    )


def normalise(path: str | os.PathLike[str], *, allow_root: bool = False) -> str:
    given = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(given, str):
        raise UsageError(f"A path is a str or a Path, not {type(given).__name__}.")
    normal = posixpath.normpath(given)
    if normal == "/workspace" or normal.startswith("/workspace/"):
        normal = posixpath.relpath(normal, "/workspace")
    if is_normal(normal) or (allow_root and normal == "."):
        return normal
    raise FileError(f"{given!r} is not a path inside the workspace. Give a relative one, like 'data/a.csv'.")


def is_internal(path: str) -> bool:
    return path.partition("/")[0] == INTERNAL
