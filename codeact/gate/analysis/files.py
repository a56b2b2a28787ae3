"""The workspace's files as the analysis sees them: the user's, the session's own, and new ones."""

import posixpath
from collections.abc import Collection
from functools import cached_property

from codeact.gate.analysis.values import WILDCARD, abbreviate
from codeact.messages import Message

ROOT = "/workspace"
TEMP = "/tmp"


def resolve(cwd: str, path: str) -> str:
    """The absolute form of a path. A path with a wildcard is not normalised, since the wildcard may hide a `..`."""
    full = posixpath.join(cwd, path)
    return full if WILDCARD in full else "/" + posixpath.normpath(full).lstrip("/")


def label(path: str) -> str:
    """An absolute path as it is shown to the user."""
    return Message("the workspace") if path == ROOT else abbreviate(path.removeprefix(ROOT + "/"))


class _PathSet:
    """A set of paths, kept as one string, which is quicker to build than an index."""

    def __init__(self, paths: Collection[str]) -> None:
        self._paths = paths

    @cached_property
    def _text(self) -> str:
        return WILDCARD + WILDCARD.join(self._paths) + WILDCARD

    def has(self, path: str) -> bool:
        return path.startswith(ROOT + "/") and f"{WILDCARD}{path[len(ROOT) + 1 :]}{WILDCARD}" in self._text

    def first_under(self, folder: str) -> str | None:
        if not self._paths or not (folder == "/" or (folder + "/").startswith(ROOT + "/")):
            return None
        start = self._text.find(WILDCARD + (folder + "/")[len(ROOT) + 1 :])
        return None if start < 0 else self._text[start + 1 : self._text.index(WILDCARD, start + 1)]


class Files:
    """The files that exist when a cell starts, and those that it creates. Paths are absolute."""

    def __init__(self, inputs: Collection[str], outputs: Collection[str]) -> None:
        self._inputs = _PathSet(inputs)
        self._outputs = _PathSet(outputs)
        self._made: set[str] = set()

    def is_input(self, path: str) -> bool:
        return WILDCARD not in path and self._inputs.has(path)

    def input_under(self, folder: str) -> str | None:
        """One of the user's files in this folder, if there is any."""
        return None if WILDCARD in folder else self._inputs.first_under(folder)

    def make(self, path: str) -> None:
        """Record that the cell creates this path."""
        self._made.add(path)

    def is_remade(self, path: str) -> bool:
        """Whether the cell recreates this path and it holds no file of the user's, as with an output folder."""
        return WILDCARD not in path and path in self._made and self.describe_loss(path) is None

    def describe_loss(self, path: str) -> str | None:
        """A description of what deleting this path would remove; None if it is the session's own."""
        if WILDCARD in path:
            known = label(path)
            if known.strip("…/"):
                return Message(
                    "files whose names are only known when the cell runs ({pattern})", pattern=known
                )
            return Message("files whose names are only known when the cell runs")
        if self.is_input(path):
            return Message("your file {path}", path=label(path))
        if inside := self.input_under(path):
            return Message(
                "{folder}, which holds your file {file}", folder=label(path), file=abbreviate(inside)
            )
        if path.startswith(TEMP + "/"):
            return None
        own = path in self._made or self._outputs.has(path) or self._outputs.first_under(path)
        return None if own and path.startswith(ROOT + "/") else label(path)
