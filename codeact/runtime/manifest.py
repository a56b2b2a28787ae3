"""The manifest of a workspace: each path, and the hashes of its content's chunks."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import Field, StringConstraints, model_validator

from codeact.runtime.cell import Change
from codeact.runtime.paths import is_internal
from codeact.values import Value

CHUNK = 1 << 20
MAX_FILES = 50_000
#: The permissions that a new file gets in a sandbox, and those of a new program or directory.
FILE_MODE, PROGRAM_MODE = 0o644, 0o755

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Entry(Value):
    """A file or a directory. `mode` is its permissions, and `modified` its time in nanoseconds, if known."""

    size: int = Field(0, ge=0)
    chunks: tuple[Digest, ...] = ()
    directory: bool = False
    mode: int = Field(FILE_MODE, ge=0, le=0o777)
    modified: int | None = Field(None, ge=-(1 << 63), lt=1 << 63)

    @property
    def executable(self) -> bool:
        return not self.directory and bool(self.mode & 0o111)

    def same_content(self, other: "Entry | None") -> bool:
        return other is not None and (self.chunks, self.directory) == (other.chunks, other.directory)

    def with_status(self, status: os.stat_result) -> Self:
        """With a host file's permissions and time. A sandbox must be able to read a file and fill a directory."""
        mode = status.st_mode & 0o777 | (0o700 if self.directory else 0o400)
        return self.model_copy(update={"mode": mode, "modified": status.st_mtime_ns})

    def with_mode(self, mode: int) -> Self:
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
    """What the user would call its files."""
    return {path: entry for path, entry in tree.items() if not entry.directory and not is_internal(path)}


def chunks_of(tree: Mapping[str, Entry]) -> set[str]:
    return {digest for entry in tree.values() for digest in entry.chunks}


def with_parents(tree: Mapping[str, Entry]) -> Tree:
    """`tree`, with an entry for each directory on the way to its paths."""
    return {**dict.fromkeys(parents(tree), DIRECTORY), **tree}


def parents(paths: Iterable[str]) -> set[str]:
    return {path[:index] for path in paths for index, character in enumerate(path) if character == "/"}


def compare(before: Mapping[str, Entry], after: Mapping[str, Entry]) -> list[Change]:
    old, new = files_of(before), files_of(after)
    return [
        Change(path=path, kind="created" if path not in old else "modified" if path in new else "deleted")
        for path in sorted(old.keys() | new.keys())
        if old.get(path) is not new.get(path) and old.get(path) != new.get(path)
    ]
