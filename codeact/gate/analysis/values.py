"""The abstract values with which the analysis describes what an expression may be."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain

# Marks the part of a string that is only known at run time. No file name can hold this character.
WILDCARD = "\0"
MAX_VALUES = 128
MAX_TEXT = 4096


class TooComplex(Exception):
    """Raised when a cell is too large or too deeply nested to analyse."""


class Value:
    """One possible value. The base class itself is a value of which nothing is known."""


# The possible values of an expression. This is empty for an unbound name or a missing argument.
Values = tuple[Value, ...]
UNKNOWN = Value()
ANY: Values = (UNKNOWN,)


@dataclass(frozen=True)
class Const(Value):
    """A whole number, a truth value or None."""

    value: int | None


@dataclass(frozen=True)
class Text(Value):
    """A string or a `pathlib` path, with `WILDCARD` for each unknown part."""

    value: str
    is_path: bool = False


@dataclass(frozen=True)
class Ref(Value):
    """Something imported or built in, by its full dotted name."""

    name: str


@dataclass(frozen=True)
class Member(Value):
    """An attribute of a string, a container or an unknown object."""

    owner: Value
    name: str


class Container(Value):
    """A list, tuple, set or dictionary. `order` or `keyed` is set when its positions or keys are known."""

    def __init__(
        self,
        parts: Iterable[Values],
        *,
        ordered: bool = False,
        keys: Values | None = None,
        keyed: Mapping[Value, Values] | None = None,
    ) -> None:
        self.parts = tuple(parts)
        self.order = self.parts if ordered else None
        self.keys = keys
        self.keyed = keyed or {}
        self.values = join(*self.parts)
        self.code: Values = join(
            *(f.code if isinstance(f, Container) else (f,) for f in self.values if holds_code(f))
        )


@dataclass(eq=False)
class Scope:
    """The variables of a cell, function, class or comprehension."""

    parent: Scope | None = None
    values: dict[str, Values] = field(default_factory=dict)
    declared_global: set[str] = field(default_factory=set)
    returns: Values = ()


@dataclass(frozen=True, eq=False)
class Function(Value):
    """A function or lambda that a cell defined. `cell` identifies that cell."""

    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    closure: Scope | None
    defaults: Mapping[str, Values]
    cell: object
    role: str = ""


@dataclass(frozen=True, eq=False)
class Class(Value):
    """A class that a cell defined."""

    key: str
    members: Mapping[str, Values]
    library_bases: Values


@dataclass(frozen=True)
class Instance(Value):
    """Any instance of a class that a cell defined."""

    of: Class


@dataclass(frozen=True, eq=False)
class Arguments:
    """The arguments of a call. `spread` says that there may be more than these."""

    positional: tuple[Values, ...] = ()
    named: Mapping[str, Values] = field(default_factory=dict)
    spread: bool = False

    def get(self, position: int | None, *names: str) -> Values:
        """The argument at a position or under one of the names; empty if it is not given."""
        if position is not None and position < len(self.positional):
            return self.positional[position]
        for name in names:
            if name in self.named:
                return self.named[name]
        return ANY if self.spread else ()

    def every(self) -> tuple[Values, ...]:
        return (*self.positional, *self.named.values())

    def rest(self) -> Arguments:
        """The arguments without the first."""
        return Arguments(self.positional[1:], self.named, self.spread)


@dataclass(frozen=True, eq=False)
class Bound(Value):
    """A callable with its first arguments filled in: a method or a `functools.partial`."""

    function: Values
    arguments: Arguments


def holds_code(option: Value) -> bool:
    """Whether the value is callable or contains something that is."""
    if isinstance(option, Container):
        return bool(option.code)
    if isinstance(option, Member):
        return isinstance(option.owner, Text) or option.name == "unlink"
    return isinstance(option, Ref | Function | Class | Instance | Bound)


def join(*groups: Values) -> Values:
    """The union of the groups. Past `MAX_VALUES`, data is dropped but callables never are."""
    options = tuple(dict.fromkeys(chain.from_iterable(groups)))
    if len(options) <= MAX_VALUES:
        return options
    code = [option for option in options if holds_code(option)]
    if len(code) >= MAX_VALUES:
        raise TooComplex
    return tuple(dict.fromkeys((UNKNOWN, *code, *options[: MAX_VALUES - len(code) - 1])))


def clipped_text(value: str, is_path: bool = False) -> Text:
    """A `Text` of at most `MAX_TEXT` characters; the rest becomes a wildcard."""
    return Text(value if len(value) <= MAX_TEXT else value[: MAX_TEXT - 1] + WILDCARD, is_path)


def as_string(option: Value) -> str:
    """What `str` would return for the value."""
    if isinstance(option, Text):
        return option.value
    return str(option.value) if isinstance(option, Const) else WILDCARD


def as_strings(values: Values) -> list[str]:
    return list(dict.fromkeys(map(as_string, values)))


def elements(values: Values) -> Values:
    """The values that a loop over these would yield."""
    found = [(f.values if f.keys is None else f.keys) if isinstance(f, Container) else ANY for f in values]
    return join(*found) or ANY


def in_order(values: Values) -> tuple[Values, ...] | None:
    """The items of a sequence, or None unless it is exactly one known sequence."""
    return values[0].order if len(values) == 1 and isinstance(values[0], Container) else None


def container_of(*groups: Values) -> Values:
    """A container with any number of these values."""
    return (Container(groups),)


def sequence_of(*groups: Values) -> Values:
    """A sequence of exactly these values, in this order."""
    return (Container(groups, ordered=True),)


def abbreviate(value: str, limit: int = 120) -> str:
    """A name or command shortened to one line, for a message."""
    line = " ".join(value.replace(WILDCARD, "…").split("\n")).strip()
    if len(line) > limit:
        return line[:limit] + "…"
    # Unchanged text is returned as it is, so that a `Message` stays translatable.
    return value if line == value else line
