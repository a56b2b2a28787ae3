"""What the analysis can know of a value. A `Guess` holds everything that an expression may be."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from codeact.guard.analysis.names import Scope

# Stands for the part of a string that is only known at run time. No file name can hold it.
HOLE = "\0"
MAX_FACTS = 128
MAX_TEXT = 4096


class TooComplex(Exception):
    """The cell is too large or too deeply nested to follow."""


class Fact:
    """One possible value. The base class itself is a value of which nothing is known."""


Guess = tuple[Fact, ...]
UNKNOWN = Fact()
ANY: Guess = (UNKNOWN,)


@dataclass(frozen=True)
class Const(Fact):
    """A whole number, a truth value or None."""

    value: int | None


@dataclass(frozen=True)
class Text(Fact):
    """A string or a `pathlib` path, perhaps with holes."""

    value: str
    is_path: bool = False


@dataclass(frozen=True)
class Ref(Fact):
    """Something imported or built in, by its full dotted name."""

    name: str


@dataclass(frozen=True)
class Member(Fact):
    """An attribute of a string, a container or an unknown object."""

    owner: Fact
    name: str


class Items(Fact):
    """A container. `order` or `keyed` is set where its positions or its keys are known."""

    def __init__(
        self,
        parts: Iterable[Guess],
        *,
        ordered: bool = False,
        keys: Guess | None = None,
        keyed: Mapping[Fact, Guess] | None = None,
    ) -> None:
        listed = tuple(parts)
        self.order = listed if ordered else None
        self.as_written = listed
        self.keys = keys
        self.keyed = keyed or {}
        self.values = join(*listed)
        self.code: Guess = join(
            *(f.code if isinstance(f, Items) else (f,) for f in self.values if holds_code(f))
        )


@dataclass(frozen=True, eq=False)
class Function(Fact):
    """A function or lambda that a cell defined. `cell` identifies that cell."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    closure: Scope | None
    defaults: Mapping[str, Guess]
    cell: object
    role: str = ""


@dataclass(frozen=True, eq=False)
class Class(Fact):
    """A class that a cell defined. `foreign` are its bases from libraries."""

    key: str
    members: Mapping[str, Guess]
    foreign: Guess


@dataclass(frozen=True)
class Instance(Fact):
    """Any instance of a class that a cell defined."""

    of: Class


@dataclass(frozen=True, eq=False)
class Arguments:
    """The arguments of a call. `spread` says that there may be more than these."""

    positional: tuple[Guess, ...] = ()
    named: Mapping[str, Guess] = field(default_factory=dict)
    spread: bool = False

    def get(self, position: int | None, *names: str) -> Guess:
        """The argument at a position or under one of the names; empty if it is not given."""
        if position is not None and position < len(self.positional):
            return self.positional[position]
        for name in names:
            if name in self.named:
                return self.named[name]
        return ANY if self.spread else ()

    def every(self) -> tuple[Guess, ...]:
        return (*self.positional, *self.named.values())

    def rest(self, start: int = 1) -> Arguments:
        return Arguments(self.positional[start:], self.named, self.spread)


@dataclass(frozen=True, eq=False)
class Bound(Fact):
    """A callable with its first arguments filled in: a method or a `functools.partial`."""

    function: Guess
    arguments: Arguments


def holds_code(fact: Fact) -> bool:
    """Whether whoever is handed this value could run something with it."""
    if isinstance(fact, Items):
        return bool(fact.code)
    if isinstance(fact, Member):
        return isinstance(fact.owner, Text) or fact.name == "unlink"
    return isinstance(fact, Ref | Function | Class | Instance | Bound)


def join(*guesses: Guess) -> Guess:
    """Any of the guesses. Past a limit plain data is forgotten, but never code."""
    facts = tuple(dict.fromkeys(chain.from_iterable(guesses)))
    if len(facts) <= MAX_FACTS:
        return facts
    code = [fact for fact in facts if holds_code(fact)]
    if len(code) >= MAX_FACTS:
        raise TooComplex
    return tuple(dict.fromkeys((UNKNOWN, *code, *facts[: MAX_FACTS - len(code) - 1])))


def text(value: str, is_path: bool = False) -> Text:
    return Text(value if len(value) <= MAX_TEXT else value[: MAX_TEXT - 1] + HOLE, is_path)


def spell(fact: Fact) -> str:
    """What `str` would make of the value."""
    if isinstance(fact, Text):
        return fact.value
    return str(fact.value) if isinstance(fact, Const) else HOLE


def spellings(guess: Guess) -> list[str]:
    return list(dict.fromkeys(map(spell, guess)))


def elements(guess: Guess) -> Guess:
    """What a loop over the value would yield."""
    found = [(f.values if f.keys is None else f.keys) if isinstance(f, Items) else ANY for f in guess]
    return join(*found) or ANY


def in_order(guess: Guess) -> tuple[Guess, ...] | None:
    """The items of a value that is surely one known sequence."""
    return guess[0].order if len(guess) == 1 and isinstance(guess[0], Items) else None


def many(*guesses: Guess) -> Guess:
    """A container of any number of these."""
    return (Items(guesses),)


def row(*guesses: Guess) -> Guess:
    """A sequence of exactly these."""
    return (Items(guesses, ordered=True),)


def shown(value: str, limit: int = 120) -> str:
    """A name or command as it appears in a message."""
    value = " ".join(value.replace(HOLE, "…").split("\n")).strip()
    return value if len(value) <= limit else value[:limit] + "…"
