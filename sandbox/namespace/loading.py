"""Loads saved variables into a new kernel. One that no longer loads is left out, and named."""

import gc
import linecache
import pickle
import types
from collections.abc import Callable
from typing import Any, ClassVar

from sandbox.namespace import chunks, surroundings, watchdog
from sandbox.namespace.pickler import live_globals


def load(index: list[str]) -> list[str]:
    """Return the names that were lost."""
    saved = pickle.load(chunks.reader([index]))
    stored: dict[str, chunks.Stored] = saved["variables"]
    for file, lines in saved["sources"].items():
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    surroundings.prepare(saved["around"])
    with watchdog.watching():
        if (loaded := _load_all(stored)) is None:
            gc.collect()
            loaded = _Salvager(chunks.reader(stored.values())).salvage(list(stored))
    live_globals().update(loaded)
    surroundings.finish(saved["around"])
    return [name for name in stored if name not in loaded]


def _load_all(stored: dict[str, chunks.Stored]) -> dict[str, Any] | None:
    unpickler = pickle.Unpickler(chunks.reader(stored.values()))
    try:
        return {name: unpickler.load()[1] for name in stored}
    except BaseException:
        return None


class _Broken:
    """Stands where an object could not be made."""


# How each opcode that runs foreign code changes the height of the stack.
_FALLIBLE = {"STACK_GLOBAL": -1, "REDUCE": -1, "NEWOBJ": -1, "NEWOBJ_EX": -2, "BUILD": -1}
_FILLING = ("APPEND", "APPENDS", "SETITEM", "SETITEMS", "ADDITEMS")


class _Salvager(pickle._Unpickler):
    """The slow unpickler, made to read on past a failure.

    Later variables refer to earlier objects by number, so the stream must be followed to its end.
    """

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    metastack: list[list[Any]]

    def salvage(self, names: list[str]) -> dict[str, Any]:
        self.spoiled: dict[int, object] = {}
        loaded = {}
        for name in names:
            failures = len(self.spoiled)
            value = self.load()[1]
            if len(self.spoiled) == failures and not self._reaches_spoiled(value):
                loaded[name] = value
        return loaded

    def spoil(self, value: object) -> object:
        self.spoiled[id(value)] = value
        return value

    def _reaches_spoiled(self, value: object) -> bool:
        seen, pending = {id(live_globals())}, [value] if self.spoiled else []
        while pending:
            watchdog.tick()
            item = pending.pop()
            if id(item) in self.spoiled:
                return True
            imported = isinstance(item, type | types.FunctionType) and item.__module__ != "__main__"
            if id(item) not in seen and not imported and not isinstance(item, types.ModuleType):
                seen.add(id(item))
                pending += gc.get_referents(item)
        return False


def _tolerate(name: str) -> None:
    opcode = getattr(pickle, name)[0]
    plain: Callable[[Any], None] = pickle._Unpickler.dispatch[opcode]

    def making(self: _Salvager) -> None:
        height = len(self.stack) + _FALLIBLE[name]
        subject = self.stack[height - 1]
        watchdog.tick()
        try:
            plain(self)
        except BaseException:
            self.stack[height - 1 :] = [self.spoil(subject if name == "BUILD" else _Broken())]

    def filling(self: _Salvager) -> None:
        try:
            plain(self)
        except BaseException:
            self.spoil(self.stack[-1])

    _Salvager.dispatch[opcode] = making if name in _FALLIBLE else filling


for _name in (*_FALLIBLE, *_FILLING):
    _tolerate(_name)
