"""Variables and scopes. A cell's own bindings lie over the remembered ones, which never change."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from codeact.guard.analysis import tables
from codeact.guard.analysis.facts import ANY, Guess, Ref, join

TOOL = "<tool>."
# The hidden variable that holds the modules of `*` imports.
STARRED = "<starred>"
_BUILTINS = frozenset(dir(builtins)) | {"get_ipython", "display", "help"}


@dataclass(eq=False)
class Scope:
    """The variables of a function, class or comprehension. An empty guess is an unbound name."""

    parent: Scope | None = None
    values: dict[str, Guess] = field(default_factory=dict)
    declared_global: set[str] = field(default_factory=set)
    returns: Guess = ()


Changes = dict[tuple[Scope, str], Guess]


class Names:
    """Looks names up and binds them, while one cell is walked."""

    def __init__(self, remembered: Mapping[str, Guess], guarded: Collection[str]) -> None:
        self._remembered = remembered
        self._guarded = guarded
        self._trails: list[Changes] = []
        self.top = Scope()
        self.scope = self.top

    @property
    def closure(self) -> Scope | None:
        """The scope that a new function keeps. Globals are looked up afresh in each cell."""
        return None if self.scope is self.top else self.scope

    def get(self, name: str) -> Guess:
        return self.held(self.home(name), name) or self.undefined(name) or ANY

    def is_known(self, name: str) -> bool:
        return bool(self.held(self.home(name), name) or self.undefined(name))

    def home(self, name: str) -> Scope:
        """The scope in which a name is found."""
        scope = self.closure
        while scope and name not in scope.declared_global:
            if scope.values.get(name):
                return scope
            scope = scope.parent
        return self.top

    def held(self, scope: Scope, name: str) -> Guess:
        if scope is self.top and name not in scope.values:
            return self._remembered.get(name, ())
        return scope.values.get(name, ())

    def undefined(self, name: str) -> Guess:
        """What a name that no cell is known to have bound would mean."""
        if name in self._guarded:
            return (Ref(TOOL + name),)
        if name in tables.CUSTOMARY:
            return (Ref(tables.CUSTOMARY[name]),)
        return (Ref(f"builtins.{name}"),) if name in _BUILTINS else ()

    def set(self, name: str, value: Guess, scope: Scope | None = None) -> None:
        scope = scope or (self.top if name in self.scope.declared_global else self.scope)
        if self._trails:
            self._trails[-1].setdefault((scope, name), self.held(scope, name))
        scope.values[name] = value

    def update(self, name: str, value: Guess) -> None:
        """Record that a variable's object was changed in place."""
        # An enclosing function's scope may belong to an earlier cell, so it is only shadowed.
        self.set(name, value, self.top if self.home(name) is self.top else self.scope)

    def either(self, *branches: Callable[[], object]) -> None:
        """Walk each branch from the same start; afterwards a name may hold what any of them left."""
        outcomes: dict[tuple[Scope, str], list[Guess]] = {}
        for branch in branches:
            for key, value in self._trial(branch).items():
                outcomes.setdefault(key, []).append(value)
        for (scope, name), values in outcomes.items():
            if len(values) < len(branches):
                values.append(self.held(scope, name) or (self.undefined(name) if scope is self.top else ()))
            self.set(name, join(*values), scope)

    def maybe(self, branch: Callable[[], object]) -> None:
        self.either(branch, lambda: None)

    def _trial(self, branch: Callable[[], object]) -> Changes:
        self._trails.append({})
        try:
            branch()
        finally:
            before = self._trails.pop()
        after = {(scope, name): scope.values[name] for scope, name in before}
        for (scope, name), value in before.items():
            scope.values[name] = value
        return after
