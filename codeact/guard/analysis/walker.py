"""One walk through one cell, in the order in which it would run, on a budget that is linear in its size."""

import ast
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

from codeact.guard.analysis import calls, expressions, folding, members, source, statements
from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    Arguments,
    Fact,
    Function,
    Guess,
    Text,
    TooComplex,
    holds_code,
    join,
    spellings,
)
from codeact.guard.analysis.names import Names, Scope
from codeact.guard.analysis.workspace import ROOT, Workspace, resolve
from codeact.guard.findings import Finding, FindingKind

MAX_CELL = 500_000
MAX_FINDINGS_OF_A_KIND = 20
_BASE_STEPS = 10_000
_DIRECTORY = "<directory>"


class Walker:
    """The state of the walk. The rules for each kind of syntax and call are in the modules beside it."""

    is_code = staticmethod(holds_code)

    def __init__(
        self, remembered: Mapping[str, Guess], guarded: Collection[str], files: Workspace, cwd: str | None
    ) -> None:
        self.names: Names = Names(remembered, guarded)
        self.files = files
        self.literals: set[str] = set()
        self.active: list[ast.AST] = []
        self.summaries: dict[ast.AST, Guess] = {}
        self.handing_over: set[Fact] = set()
        self.in_loop = False
        self.origin = self._cell = object()
        self._line = 1
        self._through = ""
        self._steps = 0
        self._allowance = _BASE_STEPS
        self._found: dict[FindingKind, dict[tuple[int, str], set[str]]] = {}
        if cwd is not None:
            self.names.set(_DIRECTORY, (Text(resolve(ROOT, cwd)),))

    def cell(self, code: str) -> bool:
        """Walk a whole cell, and say whether it parses. Whatever else stops the walk becomes a finding."""
        self._allowance += len(code)
        try:
            if len(code) > MAX_CELL:
                raise TooComplex
            if not (tree := source.parse(code, self._is_defined)):
                return False
            self.block(tree.body)
        except (TooComplex, RecursionError, MemoryError):
            self.report("opaque", "The cell is too large or too deeply nested to analyse")
        except Exception as error:
            self.report("opaque", f"The cell could not be analysed ({type(error).__name__})")
        return True

    def embedded(self, code: str, below: int = 0, magic: bool = True) -> Guess:
        """Walk code that is held in a string, starting `below` lines under the current one."""
        self.spend(1 + len(code) // 4)
        if HOLE in code:
            self.report("opaque", "Runs code that is only known when the cell runs")
            return ANY
        tree = source.parse(code, self._is_defined) if magic else source.parse_python(code.strip())
        if not tree or not tree.body:
            return ANY
        line = self._line
        for node in ast.walk(tree):
            if isinstance(node, ast.expr | ast.stmt):
                node.lineno = line + node.lineno if below else line
                node.end_lineno = line + (node.end_lineno or 1) if below else line
        *first, last = tree.body
        self.block(first if isinstance(last, ast.Expr) else tree.body)
        value = self.evaluate(last.value) if isinstance(last, ast.Expr) else ANY
        self._line = line
        return value

    def block(self, body: list[ast.stmt]) -> None:
        for node in body:
            self.spend(1)
            self.at(node)
            statements.HANDLERS.get(type(node), expressions.children)(self, node)

    def evaluate(self, node: ast.AST) -> Guess:
        value = expressions.HANDLERS.get(type(node), expressions.children)(self, node)
        self.spend(1 + len(value) // 8)
        return value or ANY

    def assign(self, target: ast.expr, value: Guess) -> None:
        statements.assign(self, target, value)

    def call(self, callee: Guess, arguments: Arguments) -> Guess:
        self.spend(len(callee) * (1 + len(arguments.positional) // 8))
        line = self._line
        results = []
        for fact in callee:
            results.append(calls.call(self, fact, arguments))
            self._line = line
        return join(*results) or ANY

    def hand_over(self, value: Guess) -> None:
        calls.hand_over(self, value)

    def variable(self, name: str) -> Guess:
        if name == "__builtins__":
            members.internals(self, name)
        return self.names.get(name)

    def is_literal(self, value: str) -> bool:
        return value in self.literals

    @contextmanager
    def inside(self, function: Function, scope: Scope) -> Iterator[None]:
        """Walk a function's body. What an earlier cell's function does is reported at the call."""
        saved = self.names.scope, self.origin, self._line, self._through
        if function.cell is not self._cell and self.origin is self._cell:
            name = getattr(function.node, "name", "a lambda")
            self._through = f" (in {name}, from an earlier cell)"
        elif function.cell is self._cell:
            self._through = ""
        self.names.scope, self.origin = scope, function.cell
        self.active.append(function.node)
        try:
            yield
        finally:
            self.active.pop()
            self.names.scope, self.origin, self._line, self._through = saved

    @property
    def in_earlier_cell(self) -> bool:
        return self.origin is not self._cell

    @property
    def directory(self) -> Guess:
        return self.names.held(self.names.top, _DIRECTORY) or (Text(ROOT),)

    def change_directory(self, target: Guess) -> None:
        self.names.set(_DIRECTORY, tuple(map(Text, self.paths(target))), self.names.top)

    def paths(self, target: Guess) -> list[str]:
        """The absolute paths that a value may name."""
        found = spellings(folding.combine([self.directory, target], resolve)) if target else []
        self.spend(len(found))
        return found

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > 10 * self._allowance:
            raise TooComplex

    @property
    def is_tired(self) -> bool:
        """Whether so much was spent that calls should no longer be followed one by one."""
        return self._steps > 2 * self._allowance

    def at(self, node: ast.expr | ast.stmt) -> None:
        if self.origin is self._cell:
            # In a chain over several lines, a method is where its name is.
            self._line = (node.end_lineno if isinstance(node, ast.Attribute) else None) or node.lineno

    def report(self, kind: FindingKind, message: str, removed: str = HOLE) -> None:
        """Note a finding. One about a `removed` path lapses if the cell goes on to make that path anew."""
        entry = self._line, f"{message}{self._through}."
        self._found.setdefault(kind, {}).setdefault(entry, set()).add(removed)

    def findings(self) -> tuple[Finding, ...]:
        listed = []
        for kind, found in self._found.items():
            standing = [entry for entry, paths in found.items() if not all(map(self.files.is_remade, paths))]
            entries = sorted(standing, key=lambda entry: entry[0])
            if more := entries[MAX_FINDINGS_OF_A_KIND:]:
                summary = f"And {len(more)} more of this kind, from this line on."
                entries[MAX_FINDINGS_OF_A_KIND:] = [(more[0][0], summary)]
            listed += [Finding(kind=kind, line=line, message=_printable(words)) for line, words in entries]
        return tuple(sorted(listed, key=lambda finding: finding.line))

    def _is_defined(self, name: str) -> bool:
        return bool(self.names.held(self.names.top, name))


def _printable(message: str) -> str:
    """A string literal may spell a lone surrogate, which cannot be stored as UTF-8."""
    return message.encode(errors="backslashreplace").decode()
