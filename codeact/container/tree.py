"""The manifest of a workspace: each path, and the hashes of its content's chunks."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from codeact.container.cell import Change
from codeact.container.paths import is_internal
from codeact.values import Value

CHUNK = 1 << 20
MAX_FILES = 50_000

Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Entry(Value):
    size: int = Field(0, ge=0)
    chunks: tuple[Digest, ...] = ()
    executable: bool = False
    directory: bool = False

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
