"""A cloudpickle pickler whose functions and closures, once loaded, use the live kernel's globals."""

import functools
import io
import linecache
import sys
import types
from typing import Any

import cloudpickle

from sandbox.extensions import MOVED_MODULES
from sandbox.messages import Message
from sandbox.namespace import arrays, chunks, loaded_tables

_CACHED = type(functools.cache(len))
_FILES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)
_FUNCTION_FIELDS = ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "annotations", "dict")


def live_globals() -> dict[str, Any]:
    """The namespace in which cells run."""
    return vars(sys.modules["__main__"])


def current_name(module: str) -> str:
    """The name to import for a module that a stored pickle names. It differs if the module has been moved."""
    for old, new in MOVED_MODULES.items():
        if f"{module}.".startswith(f"{old}."):
            return new + module.removeprefix(old)
    return module


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a kernel's variables. One instance pickles them all, so two names for one object still share it."""

    memo: Any

    def __init__(self, sender: chunks.Sender) -> None:
        self._sender, self._writer = sender, chunks.Writer(sender)
        self.sources: dict[str, list[str]] = {}
        super().__init__(self._writer, protocol=5)

    def variable(self, value: object) -> chunks.Stored:
        """Pickle one variable. If that fails, the pickler's state is rolled back."""
        marker: list[object] = []
        named, room = len(self._sender.named), self._sender.room
        try:
            self.dump((marker, value))
        except BaseException:
            memo = self.memo.copy()
            first = memo[id(marker)][0]
            self.memo = {key: item for key, item in memo.items() if item[0] < first}
            self._writer.discard()
            del self._sender.named[named:]
            self._sender.room = room
            raise
        return self._writer.finish()

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.FunctionType and value.__globals__ is live_globals():
            file = value.__code__.co_filename
            self.sources[file] = linecache.getlines(file)
            fields = {f"__{name}__": getattr(value, f"__{name}__") for name in _FUNCTION_FIELDS}
            return load_function, (value.__code__, value.__closure__), fields, None, None, set_fields
        if kind is types.CellType:
            return _reduce_cell(value)
        if kind is _CACHED and value.__module__ == "__main__":
            return load_cached, (value.__wrapped__, value.cache_parameters())
        if kind is functools.cached_property:
            return kind, (value.func,), {"attrname": value.attrname}
        if kind in _FILES:
            return _reduce_file(value)
        if value is sys.modules["__main__"]:
            return __import__, ("__main__",)
        if (reduced := loaded_tables.reduce(value, self._sender)) is not NotImplemented:
            return reduced
        reduced = arrays.reduce(value, self._sender)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


def _reduce_cell(cell: types.CellType) -> Any:
    """Pickle a closure cell as an object of its own, so that closures that shared it still do after loading."""
    try:
        return load_cell, (), {"cell_contents": cell.cell_contents}, None, None, set_fields
    except ValueError:
        return load_cell, ()


def _reduce_file(file: Any) -> Any:
    if not file.closed:
        raise TypeError(Message("an open file"))
    # `with open(...) as f` leaves a closed file in `f`. It holds no data, so it is not worth reporting as lost.
    return load_closed_file, ()


def load_function(code: types.CodeType, closure: tuple[types.CellType, ...] | None) -> Any:
    return types.FunctionType(code, live_globals(), closure=closure)


def load_cell() -> types.CellType:
    return types.CellType()


def load_cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def load_closed_file() -> Any:
    with open("/dev/null") as file:
        return file


def set_fields(value: object, fields: dict[str, Any]) -> None:
    for name, item in fields.items():
        setattr(value, name, item)
