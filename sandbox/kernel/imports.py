"""Calls a function when a library is first imported, so that a kernel can configure it without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

SetUp = Callable[[Any], object]


def when_imported(name: str, set_up: SetUp) -> None:
    """Call `set_up` with the module: immediately if it is already imported, and otherwise after its import."""
    if name in sys.modules:
        set_up(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, set_up))


class _Finder:
    def __init__(self, name: str, set_up: SetUp) -> None:
        self._name, self._set_up = name, set_up

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == self._name else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin, self._set_up)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, set_up: SetUp) -> None:
        super().__init__(name, path)
        self._set_up = set_up

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        self._set_up(module)
