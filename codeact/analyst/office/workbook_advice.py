"""Tells the model about the sandbox's functions that edit a workbook in place."""

import re

#: The names of those functions.
EDITING_FUNCTIONS = ("set_cells", "update_rows", "add_rows", "delete_rows", "add_sheet")
_SPEAKS_OF_CELLS = re.compile(
    r"(?<![A-Za-z0-9])[A-Z]{1,3}[0-9]+(?![A-Za-z])|(?i:\bcells?\b|formula)|单元格|公式"
)


def editing_help(path: str, question: str | None = None) -> str:
    """Instructions for the model on how to call the functions for this workbook.

    The model is not shown cell addresses, and a small model would guess them. So `set_cells` is left out unless the
    question mentions cells.
    """
    by_address = question is None or _SPEAKS_OF_CELLS.search(question)
    return (
        f"To change {path!r}, never use to_excel or openpyxl. These functions need no import, and save the file:\n"
        f"update_rows({path!r}, rows)  # rows: a DataFrame with the new values, or "
        "[{key_column: key, column: new_value}]. The first column says which row to change\n"
        + (f"set_cells({path!r}, {{address: value}})\n" if by_address else "")
        + f"add_rows({path!r}, rows)\n"
        f"delete_rows({path!r}, rows, key='column')\n"
        f"add_sheet({path!r}, name, rows)"
    )
