"""Static analysis: what a cell would do, judged from its resolved names. Nothing here runs a cell."""

import os
import posixpath
from collections.abc import Collection, Iterable

from codeact.guard.analysis.facts import Guess
from codeact.guard.analysis.walker import Walker
from codeact.guard.analysis.workspace import Workspace
from codeact.guard.findings import Assessment

__all__ = ["Analyser", "assess"]


class Analyser:
    """Assesses the cells of one session. `guarded` names the host tools that need approval."""

    def __init__(self, guarded: Collection[str] = ()) -> None:
        self._guarded = frozenset(guarded)
        self._names: dict[str, Guess] = {}

    def assess(
        self, code: str, inputs: Collection[str] = (), outputs: Collection[str] = (), cwd: str = ""
    ) -> Assessment:
        """Say what `code` would do as the next cell, and remember nothing of it.

        `inputs` are the user's files, `outputs` the session's own and `cwd` the kernel's
        directory, all relative to the workspace.
        """
        walker = Walker(self._names, self._guarded, Workspace(inputs, outputs), cwd)
        parses = walker.cell(code)
        return Assessment(findings=walker.findings(), parses=parses)

    def learn(self, code: str) -> None:
        """Remember the names that a committed cell defined."""
        walker = Walker(self._names, self._guarded, Workspace((), ()), None)
        walker.cell(code)
        self._names.update(walker.names.top.values)


def assess(code: str, inputs: Iterable[str | os.PathLike[str]] = ()) -> Assessment:
    """Say what a cell would do, without running it. `inputs` are the names of the user's files."""
    names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    paths = [posixpath.normpath(name).removeprefix("/workspace/") for name in names]
    return Analyser().assess(code, paths)
