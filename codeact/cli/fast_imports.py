"""Speeds up the imports with which a command starts."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def fast_imports() -> Iterator[None]:
    """Pause the garbage collector. Imports make many objects but no garbage, so scanning them only costs time.

    The objects are then frozen, so that later collections, including those at exit, skip them too.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
