"""The functions for workbooks and documents that cells call without importing them. Each loads on first use."""

import builtins
import importlib
from typing import Any

from sandbox.extensions import HELPERS

_MODULES = {name: module for module, names in HELPERS.items() for name in names}


class Helper:
    """Stands for the function of this name. Importing that at once would load pandas into every kernel."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, /, *values: object, **named: object) -> Any:
        return getattr(importlib.import_module(_MODULES[self.__name__]), self.__name__)(*values, **named)


def install() -> None:
    """Make them builtins, so that they survive clearing variables and hide none of the user's."""
    vars(builtins).update({name: Helper(name) for name in _MODULES})
