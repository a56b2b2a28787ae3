"""Whose file a path names: the user's, the session's own, or nobody's yet."""

import posixpath
from collections.abc import Collection
from functools import cached_property

from codeact.guard.analysis.facts import HOLE, shown

ROOT = "/workspace"
TEMP = "/tmp"


def resolve(cwd: str, path: str) -> str:
    """The absolute form of a path. One with a hole is not simplified, as the hole may be anything."""
    full = posixpath.join(cwd, path)
    return full if HOLE in full else "/" + posixpath.normpath(full).lstrip("/")


def label(path: str) -> str:
    """An absolute path as the user knows it."""
    return "the workspace" if path == ROOT else shown(path.removeprefix(ROOT + "/"))


class _Listing:
    """Many paths in one string, which is quicker to build than any index and quick enough to search."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    @cached_property
    def _text(self) -> str:
        return HOLE + HOLE.join(self._paths) + HOLE

    def has(self, path: str) -> bool:
        return path.startswith(ROOT + "/") and f"{HOLE}{path[len(ROOT) + 1 :]}{HOLE}" in self._text

    def first_under(self, folder: str) -> str | None:
        if not self._paths or not (folder == "/" or (folder + "/").startswith(ROOT + "/")):
            return None
        start = self._text.find(HOLE + (folder + "/")[len(ROOT) + 1 :])
        return None if start < 0 else self._text[start + 1 : self._text.index(HOLE, start + 1)]


class Workspace:
    """The files that a cell would find, and those that it makes on its way. Paths are absolute."""

    def __init__(self, inputs: Collection[str], outputs: Collection[str]) -> None:
        self._inputs = _Listing(inputs)
        self._outputs = _Listing(outputs)
        self._made: set[str] = set()

    def is_input(self, path: str) -> bool:
        return HOLE not in path and self._inputs.has(path)

    def input_under(self, folder: str) -> str | None:
        return None if HOLE in folder else self._inputs.first_under(folder)

    def make(self, path: str) -> None:
        self._made.add(path)

    def is_remade(self, path: str) -> bool:
        """Whether the cell makes this path and none of it is the user's, as with a fresh output folder."""
        return HOLE not in path and path in self._made and self.loss(path) is None

    def loss(self, path: str) -> str | None:
        """In words, what removing this path would take away; None if that is surely the session's own."""
        if HOLE in path:
            known = label(path)
            like = f" ({known})" if known.strip("…/") else ""
            return f"files whose names are only known when the cell runs{like}"
        if self.is_input(path):
            return f"your file {label(path)}"
        if held := self.input_under(path):
            return f"{label(path)}, which holds your file {shown(held)}"
        if path.startswith(TEMP + "/"):
            return None
        own = path in self._made or self._outputs.has(path) or self._outputs.first_under(path)
        return None if own and path.startswith(ROOT + "/") else label(path)
