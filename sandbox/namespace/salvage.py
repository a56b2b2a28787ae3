"""The fallback loader. It skips whatever fails to load, and whatever crashed an earlier kernel.

All the variables form one stream of pickles, in which later pickles refer to earlier objects by number. So a bad
variable cannot be removed from the stream. Instead the whole stream is read, and each object that cannot be
created is replaced by a placeholder.
"""

import gc
import io
import pickle
import pickletools
import types
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar

from sandbox import link
from sandbox.kernel.forks import Progress
from sandbox.namespace import chunks, watchdog
from sandbox.namespace.pickler import current_name, live_globals

#: How far loading has got. A positive n means step n, a negative -n means between the steps of variable n, and 0
#: means unknown. It is created before any kernel is forked, so the supervisor can read it after a kernel has died.
POSITION = Progress()

# After this many crashes or hangs in steps of one kind, the variable's other steps of that kind are skipped.
_MAX_FATAL_STEPS = 3
# When a variable did not fit in memory, its parts below these sizes are still loaded, since other variables may share
# them.
_SMALL_ITEMS, _SMALL_BYTES = 1000, 1 << 16


class Steps:
    """Runs and numbers the steps of loading that execute code from a library or a cell.

    Every attempt numbers them the same way, so a step that killed one kernel can be skipped in the next.
    """

    def __init__(self, fatal: Iterable[int]) -> None:
        self.fatal = set(fatal)
        self._number = self._between = 0
        self._fatal_counts: Counter[Hashable] = Counter()

    def begin_variable(self, position: int) -> None:
        self._between = position
        self._fatal_counts.clear()
        POSITION.reach(position)

    def attempt(self, action: Callable[[], object], kind: Hashable) -> bool:
        """Run one step unless it is known to be fatal, and return whether it succeeded."""
        self._number += 1
        watchdog.tick()
        if self._number in self.fatal or self._fatal_counts[kind] >= _MAX_FATAL_STEPS:
            self._fatal_counts[kind] += 1
            return False
        POSITION.reach(self._number)
        try:
            action()
        except watchdog.Stuck:
            self._fatal_counts[kind] += 1
            watchdog.tick()
            link.request("alive")
        except BaseException:
            pass
        else:
            return True
        finally:
            POSITION.reach(self._between)
        return False


def load_what_loads(stored: dict[str, chunks.Stored], steps: Steps) -> dict[str, Any]:
    """Load every variable that can be loaded, and leave out the rest."""
    shared = _shared_objects(chunks.reader(stored.values()))
    return _Salvager(chunks.reader(stored.values()), steps, shared).salvage(stored)


_ARGUMENT_BYTES = {ord(opcode.code): opcode.arg.n if opcode.arg else 0 for opcode in pickletools.opcodes}
_LENGTH_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}


def _shared_objects(stream: io.BufferedReader) -> set[int]:
    """The numbers of the objects that the stream refers to more than once.

    This avoids `pickletools.genops`, which would read each value into memory, however large.
    """
    numbers = set()
    while opcode := stream.read(1):
        size = _ARGUMENT_BYTES[opcode[0]]
        if opcode in (pickle.BINGET, pickle.LONG_BINGET):
            numbers.add(int.from_bytes(stream.read(size), "little"))
        elif size in _LENGTH_BYTES:
            _skip(stream.read, int.from_bytes(stream.read(_LENGTH_BYTES[size]), "little"))
        elif size:
            stream.read(size)
    return numbers


def _skip(read: Callable[[int], bytes], size: int) -> None:
    for start in range(0, size, _SMALL_BYTES):
        read(min(_SMALL_BYTES, size - start))


class _Broken:
    """A placeholder for an object that could not be made."""


class _Salvager(pickle._Unpickler):
    """An unpickler that continues after an opcode fails.

    It extends pickle's private Python unpickler, because the public one has no hook for single opcodes and
    discards its stack at the first error.
    """

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]
    metastack: list[list[Any]]
    memo: dict[int, Any]
    read: Callable[[int], bytes]

    def __init__(self, stream: io.BufferedReader, steps: Steps, shared: set[int]) -> None:
        super().__init__(stream)
        self.steps, self._shared = steps, shared
        self._objects = self._failures = 0
        self._spoiled: dict[int, object] = {}
        #: Whether the variable being read is so large that it killed an earlier kernel.
        self.too_large = False

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(current_name(module), name)

    def salvage(self, names: Iterable[str]) -> dict[str, Any]:
        loaded = {}
        for number, name in enumerate(names, 1):
            self.steps.begin_variable(-number)
            self.too_large, failures = -number in self.steps.fatal, self._failures
            value = self.load()[1]
            if self._failures == failures and not self._reaches_spoiled(value):
                loaded[name] = value
            elif self._reaches_spoiled(value):
                self._forget(value)
            # A lost variable must not take the memory that the next one needs.
            del value
        return loaded

    def _forget(self, value: object) -> None:
        """Free a lost value that a later variable refers to. The later variable will be lost too."""
        for number, shared in self.memo.items():
            if shared is value:
                self.memo[number] = self.spoil(_Broken())

    def spoil(self, value: object) -> object:
        """Mark a value as damaged, so that every variable that contains it is lost."""
        self._failures += 1
        self._spoiled[id(value)] = value
        return value

    def memoize(self) -> None:
        """Remember only objects that are referred to again, so that a lost variable's parts are freed."""
        if self._objects in self._shared:
            self.memo[self._objects] = self.stack[-1]
        self._objects += 1

    def _reaches_spoiled(self, value: object) -> bool:
        seen, pending = {id(live_globals())}, [value] if self._spoiled else []
        while pending:
            watchdog.tick()
            item = pending.pop()
            if id(item) in self._spoiled:
                return True
            imported = isinstance(item, type | types.FunctionType) and item.__module__ != "__main__"
            if id(item) not in seen and not imported and not isinstance(item, types.ModuleType):
                seen.add(id(item))
                pending += filter(_may_hold_others, gc.get_referents(item))
        return False


def _may_hold_others(item: object) -> bool:
    return type(item) not in (str, bytes, int, float)


def _kind(subject: object) -> int:
    """A key that groups the steps that call the same function or class, or that fill objects of the same class."""
    return id(subject if callable(subject) else type(subject))


def _guard_creation(opcode: bytes, operands: int) -> None:
    """Guard an opcode that replaces the top of the stack with one object."""
    plain: Callable[[Any], None] = pickle._Unpickler.dispatch[opcode[0]]

    def load(self: _Salvager) -> None:
        place = len(self.stack) - operands
        subject = self.stack[place]
        kind = subject if opcode == pickle.STACK_GLOBAL and type(subject) is str else _kind(subject)
        if not self.steps.attempt(lambda: plain(self), (opcode, kind)):
            self.stack[place:] = [self.spoil(subject if opcode == pickle.BUILD else _Broken())]

    _Salvager.dispatch[opcode[0]] = load


def _guard_insertion(opcode: bytes, operands: int | None) -> None:
    """Guard an opcode that adds the top of the stack to a container. `None` means all since the mark."""
    plain: Callable[[Any], None] = pickle._Unpickler.dispatch[opcode[0]]

    def load(self: _Salvager) -> None:
        marks = len(self.metastack)
        stack = self.stack if operands else self.metastack[-1]
        height = len(stack) - (operands or 0)
        container = stack[height - 1]
        full = self.too_large and type(container) in (list, dict, set) and len(container) >= _SMALL_ITEMS
        # A skipped step is still counted, so that the later steps keep their numbers.
        if not self.steps.attempt(lambda: None if full else plain(self), (opcode, _kind(container))) or full:
            del self.metastack[marks - (not operands) :], stack[height:]
            self.stack, self.append = stack, stack.append  # type: ignore[attr-defined]
            self.spoil(container)

    _Salvager.dispatch[opcode[0]] = load


def _load_frozenset(self: _Salvager) -> None:
    items = self.pop_mark()  # type: ignore[attr-defined]
    if not self.steps.attempt(lambda: self.stack.append(frozenset(items)), pickle.FROZENSET):
        self.stack.append(self.spoil(_Broken()))


def _guard_long_value(opcode: bytes, length_bytes: int, make: Callable[[bytes], object]) -> None:
    """Guard an opcode that is followed by text or bytes of any length."""
    plain: Callable[[Any], None] = pickle._Unpickler.dispatch[opcode[0]]

    def load(self: _Salvager) -> None:
        if not self.too_large:
            plain(self)
        elif (size := int.from_bytes(self.read(length_bytes), "little")) < _SMALL_BYTES:
            self.stack.append(make(self.read(size)))
        else:
            _skip(self.read, size)
            self.stack.append(self.spoil(_Broken()))

    _Salvager.dispatch[opcode[0]] = load


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


_Salvager.dispatch[pickle.MEMOIZE[0]] = _Salvager.memoize
_Salvager.dispatch[pickle.FROZENSET[0]] = _load_frozenset
for _opcode in (pickle.STACK_GLOBAL, pickle.REDUCE, pickle.NEWOBJ, pickle.BUILD):
    _guard_creation(_opcode, 2)
_guard_creation(pickle.NEWOBJ_EX, 3)
for _opcode in (pickle.APPENDS, pickle.SETITEMS, pickle.ADDITEMS):
    _guard_insertion(_opcode, None)
_guard_insertion(pickle.APPEND, 1)
_guard_insertion(pickle.SETITEM, 2)
_guard_long_value(pickle.BINBYTES, 4, bytes)
_guard_long_value(pickle.BINBYTES8, 8, bytes)
_guard_long_value(pickle.BYTEARRAY8, 8, bytearray)
_guard_long_value(pickle.BINUNICODE, 4, _text)
_guard_long_value(pickle.BINUNICODE8, 8, _text)
