"""Saves array views so that they share memory again when loaded. Separate copies might not fit in memory."""

from collections.abc import Callable
from typing import Any

from sandbox.namespace import chunks


def reduce_view(array: Any) -> Any:
    """A reduce value that rebuilds `array` on the array that owns its memory, or `None`."""
    owner, link = array, array.base
    while link is not None:
        if type(link) is type(array):
            owner = link
        link = link.base if type(link).__module__.startswith("numpy") and hasattr(link, "base") else None
    if owner is array or not array.size or not (owner.flags.forc and owner.dtype.isnative):
        return None
    plain_objects = array.dtype == owner.dtype == object and owner.nbytes >= chunks.SMALL
    if (array.dtype.hasobject or owner.dtype.hasobject) and not plain_objects:
        return None
    offset = array.ctypes.data - owner.ctypes.data
    return load_view, (owner, offset, array.shape, array.strides, array.dtype, array.flags.writeable)


def load_view(
    owner: Any, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any, writeable: bool
) -> Any:
    import numpy

    flat = owner.ravel("K")
    if dtype.hasobject:
        view = numpy.lib.stride_tricks.as_strided(flat[offset // flat.itemsize :], shape, strides)
    else:
        view = numpy.ndarray(shape, dtype, flat.view("u1"), offset, strides)
    if not writeable:
        view.flags.writeable = False
    return view


def load_block(load: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """Load a pandas block and mark it as shared, so that pandas copies it before writing to it."""
    block = load(*arguments)
    block.refs.add_index_reference(load_block)
    return block
