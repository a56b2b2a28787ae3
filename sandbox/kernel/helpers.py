"""The functions for workbooks and documents that cells call without importing them. Each loads on first use."""

import builtins
import importlib
from typing import Any

_EXPORTS = {
    "sandbox.analyst.workbooks.editing": ("set_cells", "update_rows", "add_rows", "delete_rows", "add_sheet"),
    "sandbox.analyst.workbooks.calculation": ("recalculated",),
    "sandbox.analyst.documents.reading": ("read_document",),
    "sandbox.analyst.documents.tables": (
        "document_table",
        "document_rows",
        "document_fields",
        "document_lines",
    ),
    "sandbox.analyst.tables.archives": ("unzipped",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}


class Helper:
    """Stands for the function of this name. Importing that at once would load pandas into every kernel."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, /, *values: object, **named: object) -> Any:
        return getattr(importlib.import_module(_MODULES[self.__name__]), self.__name__)(*values, **named)


def install() -> None:
    """Make them builtins, so that they survive clearing variables and hide none of the user's."""
    vars(builtins).update({name: Helper(name) for name in _MODULES})
