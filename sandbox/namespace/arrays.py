"""Saves large arrays directly as chunks, outside the pickle stream.

This avoids copying a whole array, and an unchanged array gives the same chunks even if other variables change.
"""

import copyreg
import pickle
import sys
import weakref
from typing import Any

from sandbox.frames import CHUNK
from sandbox.namespace import chunks, views

_OBJECTS_A_SLICE = 1 << 15
# These types are immutable, so it does not matter that their values are loaded as copies.
_ATOMS = {
    "builtins": {"str", "bytes", "int", "float", "bool", "complex", "NoneType"},
    "datetime": {"date", "datetime", "time", "timedelta"},
    "decimal": {"Decimal"},
    "numpy": {"float64", "int64", "str_", "bool"},
    "pandas": {"Timestamp", "Timedelta", "NaTType", "NAType"},
}
# Arrow buffers are immutable, so equal buffers are loaded only once. Tables that shared memory then share it again.
_buffers: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()


def reduce(value: Any, sender: chunks.Sender) -> Any:
    """A pickle reduce value for array-like data, or `NotImplemented` to use pickle's default."""
    kind = type(value)
    if kind is _class("numpy", "ndarray"):
        if view := views.reduce_view(value):
            return view
        return _reduce_array(value, sender) if value.nbytes >= chunks.SMALL else NotImplemented
    if issubclass(kind, _class("pyarrow", "Buffer")) and value.size >= chunks.SMALL:
        return load_buffer, (value.size, sender.send(value))
    if issubclass(kind, _class("pandas.arrays", "ArrowExtensionArray")):
        # pandas would pickle a concatenated copy of the column, which only helps for a small slice of a large column.
        column = value.__arrow_array__()
        if column.nbytes >= chunks.SMALL and column.nbytes * 2 >= column.get_total_buffer_size():
            return copyreg.__newobj__, (kind,), vars(value), None, None, set_attributes  # type: ignore[attr-defined]
    if kind is _class("pandas.core.internals.managers", "SingleBlockManager"):
        # By default a Series is pickled without its block, and so would bypass `views.load_block`.
        return kind, (value.blocks[0], value.axes[0])
    if issubclass(kind, _class("pandas._libs.internals", "Block")):
        return views.load_block, value.__reduce__()
    return NotImplemented


def _class(module: str, name: str) -> Any:
    """Return the class if its library is imported, and otherwise `()`, which no type matches."""
    return getattr(sys.modules.get(module), name, ())


def _reduce_array(array: Any, sender: chunks.Sender) -> Any:
    transposed = array.flags.f_contiguous and not array.flags.c_contiguous
    rows = array.T if transposed else array
    flat = rows.reshape(-1) if rows.flags.c_contiguous else rows.flat
    if array.dtype.kind == "O":
        starts = range(0, array.size, _OBJECTS_A_SLICE)
        for start in starts:
            sender.tick()
            if not all(map(_is_atom, set(map(type, flat[start : start + _OBJECTS_A_SLICE])))):
                return NotImplemented
        slices = [sender.send(pickle.dumps(flat[n : n + _OBJECTS_A_SLICE].tolist(), 5)) for n in starts]
        return load_objects, (rows.shape, transposed, slices)
    if array.dtype.hasobject:
        return NotImplemented
    step = max(1, CHUNK // array.itemsize)
    pieces = (flat[start : start + step].view("u1") for start in range(0, array.size, step))
    return load_array, (rows.shape, transposed, array.dtype, [d for p in pieces for d in sender.send(p)])


def _is_atom(kind: type) -> bool:
    return kind.__name__ in _ATOMS.get(kind.__module__.partition(".")[0], ())


def load_array(shape: tuple[int, ...], transposed: bool, dtype: Any, digests: list[str]) -> Any:
    import numpy

    array = numpy.empty(shape, dtype)
    chunks.fill(array.reshape(-1).view("u1"), digests)
    return array.T if transposed else array


def load_objects(shape: tuple[int, ...], transposed: bool, slices: list[list[str]]) -> Any:
    import numpy

    array, start = numpy.empty(shape, object), 0
    for digests in slices:
        values = pickle.loads(b"".join(chunks.fetch(digests)))
        array.reshape(-1)[start : start + len(values)] = numpy.fromiter(values, object, len(values))
        start += len(values)
    return array.T if transposed else array


def load_buffer(size: int, digests: list[str]) -> Any:
    import pyarrow

    if (buffer := _buffers.get(key := "".join(digests))) is None:
        buffer = pyarrow.allocate_buffer(size)
        chunks.fill(buffer, digests)
        _buffers[key] = buffer
    return buffer


def set_attributes(value: object, attributes: dict[str, Any]) -> None:
    vars(value).update(attributes)
