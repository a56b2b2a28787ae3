"""What the model is told of the sandbox's functions that edit a workbook in place."""

import re

#: Begins the message with which a cell that damaged a workbook is sent back.
LOSSY_WRITE = "Saved like this,"
_SPEAKS_OF_CELLS = re.compile(
    r"(?<![A-Za-z0-9])[A-Z]{1,3}[0-9]+(?![A-Za-z])|(?i:\bcells?\b|formula)|单元格|公式"
)


def editing_help(path: str, question: str | None = None) -> str:
    """The functions, spelled for this workbook.

    The model is not shown addresses, and a small one guesses them. So `set_cells` is left out for a question
    that does not speak of cells.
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
