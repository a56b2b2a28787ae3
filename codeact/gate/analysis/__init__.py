"""Static analysis of what a cell would do. Nothing here runs a cell.

`interpreter` walks the syntax tree and works out the possible `values` of each expression. `calls` follows
each call, and `effects` reports those that the `rules` list.
"""

import os
import posixpath
from collections.abc import Collection, Iterable

from codeact.gate.analysis.files import Files
from codeact.gate.analysis.interpreter import Interpreter
from codeact.gate.analysis.values import Values
from codeact.gate.policy import Assessment

__all__ = ["Analyser", "assess"]


class Analyser:
    """Analyses one session's cells, remembering the names that earlier cells defined.

    `guarded` names the host tools that need approval.
    """

    def __init__(self, guarded: Collection[str] = ()) -> None:
        self._guarded = frozenset(guarded)
        self._names: dict[str, Values] = {}

    def assess(
        self, code: str, inputs: Collection[str] = (), outputs: Collection[str] = (), cwd: str = ""
    ) -> Assessment:
        """Say what `code` would do as the next cell. Nothing of it is remembered.

        `inputs` are the user's files, `outputs` the session's own and `cwd` the kernel's
        directory, all relative to the workspace.
        """
        interpreter = Interpreter(self._names, self._guarded, Files(inputs, outputs), cwd)
        parses = interpreter.walk_cell(code)
        return Assessment(findings=interpreter.findings(), parses=parses)

    def learn(self, code: str) -> None:
        """Remember the names that a committed cell defined."""
        interpreter = Interpreter(self._names, self._guarded, Files((), ()), None)
        interpreter.walk_cell(code)
        self._names.update(interpreter.names.top.values)


def assess(code: str, inputs: Iterable[str | os.PathLike[str]] = ()) -> Assessment:
    """Say what a cell would do, without running it. `inputs` are the names of the user's files."""
    names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    paths = [posixpath.normpath(name).removeprefix("/workspace/") for name in names]
    return Analyser().assess(code, paths)
