"""What the model is told of the sandbox's functions that edit a workbook in place."""

#: Begins the message with which a cell that damaged a workbook is sent back.
LOSSY_WRITE = "Saved like this,"


def editing_help(path: str) -> str:
    """The functions, spelled for this workbook. No example has an address, since a small model would copy it."""
    return (
        f"To change {path!r}, never use to_excel or openpyxl. These functions need no import, and save the file:\n"
        f"update_rows({path!r}, rows)  # rows: a DataFrame or a list of dicts, with the sheet's column names. "
        "The first says which row to change\n"
        f"set_cells({path!r}, {{address: value}})  # only if the user gave the cell's address\n"
        f"add_rows({path!r}, rows)\n"
        f"delete_rows({path!r}, rows, key='column')\n"
        f"add_sheet({path!r}, name, rows)"
    )
