"""Paths inside the workspace, and the manifest that maps each to the hashes of its chunks.

Every path is checked here, whether the caller or the container named it.
"""

import os
import posixpath
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, computed_field, model_validator

from codeact.errors import FileError, UsageError
from codeact.messages import Message
from codeact.runtime.cell import Change
from codeact.values import Value

MAX_PATH_BYTES = 1024
_MAX_NAME_BYTES = 255
# codeact's internal folder in the workspace. It is saved and restored, but never shown to the user.
INTERNAL = ".codeact"
PACKAGES = f"{INTERNAL}/packages"

CHUNK = 1 << 20
#: The permissions that a new file gets in a sandbox, and those of a new program or directory.
FILE_MODE, PROGRAM_MODE = 0o644, 0o755

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


def is_normal(path: str) -> bool:
    """Whether `path` is relative, stays inside the workspace, and is in normal form."""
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
    """The path in normal form, relative to the workspace. Raises `FileError` if it leads outside."""
    given = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(given, str):
        raise UsageError(Message("A path is a str or a Path, not {name}.", name=type(given).__name__))
    normal = posixpath.normpath(given)
    if normal == "/workspace" or normal.startswith("/workspace/"):
        normal = posixpath.relpath(normal, "/workspace")
    if is_normal(normal) or (allow_root and normal == "."):
        return normal
    raise FileError(
        Message(
            "{given!r} is not a path inside the workspace. Give a relative one, like 'data/a.csv'.",
            given=given,
        )
    )


def is_internal(path: str) -> bool:
    """Whether the path is in codeact's internal folder."""
    return path.partition("/")[0] == INTERNAL


class Entry(Value):
    """A file or a directory. `mode` is its permissions, and `modified` its time in nanoseconds, if known."""

    size: int = Field(0, ge=0)
    chunks: tuple[Digest, ...] = ()
    directory: bool = False
    mode: int = Field(FILE_MODE, ge=0, le=0o777)
    modified: int | None = Field(None, ge=-(1 << 63), lt=1 << 63)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def executable(self) -> bool:
        """Whether it is a file that may be run."""
        return not self.directory and bool(self.mode & 0o111)

    def same_content(self, other: "Entry | None") -> bool:
        """Whether the two are equal, apart from permissions and times."""
        return other is not None and (self.chunks, self.directory) == (other.chunks, other.directory)

    def with_status(self, status: os.stat_result) -> Self:
        """A copy with a host file's permissions and time.

        The owner can always read a file, and write to a directory.
        """
        mode = status.st_mode & 0o777 | (0o700 if self.directory else 0o400)
        return self.model_copy(update={"mode": mode, "modified": status.st_mtime_ns})

    def with_mode(self, mode: int) -> Self:
        """A copy with these permissions."""
        return self.model_copy(update={"mode": mode})

    @model_validator(mode="before")
    @classmethod
    def _default_mode(cls, given: Any) -> Any:
        """Format version 1 of the store has `executable` in place of `mode`."""
        if (
            isinstance(given, dict)
            and "mode" not in given
            and (given.get("executable") or given.get("directory"))
        ):
            return {**given, "mode": PROGRAM_MODE}
        return given

    @model_validator(mode="after")
    def _size_fits_chunks(self) -> Self:
        if len(self.chunks) != -(-self.size // CHUNK) or (self.directory and self.size):
            raise ValueError("the size does not match the chunks")
        return self


Tree = dict[str, Entry]
DIRECTORY = Entry(directory=True)


def files_of(tree: Mapping[str, Entry]) -> Tree:
    """The tree without directories and codeact's own files."""
    return {path: entry for path, entry in tree.items() if not entry.directory and not is_internal(path)}


def chunks_of(tree: Mapping[str, Entry]) -> set[str]:
    """The hashes of all the tree's chunks."""
    return {digest for entry in tree.values() for digest in entry.chunks}


def with_parents(tree: Mapping[str, Entry]) -> Tree:
    """`tree`, with an entry added for each parent directory of its paths."""
    return {**dict.fromkeys(parents(tree), DIRECTORY), **tree}


def parents(paths: Iterable[str]) -> set[str]:
    """All the parent directories of these paths, at every level."""
    return {path[:index] for path in paths for index, character in enumerate(path) if character == "/"}


def compare(before: Mapping[str, Entry], after: Mapping[str, Entry]) -> list[Change]:
    """The files that differ between two trees."""
    old, new = files_of(before), files_of(after)
    return [
        Change(path=path, kind="created" if path not in old else "modified" if path in new else "deleted")
        for path in sorted(old.keys() | new.keys())
        if old.get(path) is not new.get(path) and old.get(path) != new.get(path)
    ]
