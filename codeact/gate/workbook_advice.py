"""What the model is told of the sandbox's functions that edit a workbook in place."""

#: Begins the message with which a cell that damaged a workbook is sent back.
LOSSY_WRITE = "Saved like this,"


def editing_help(path: str) -> str:
    """The functions, spelled for this workbook."""
    return (
        f"To change {path!r}, never use to_excel or openpyxl. These functions need no import, and save the file:\n"
        f"update_rows({path!r}, rows)  # rows: a DataFrame whose columns are named as in the sheet. "
        "The first says which row to change\n"
        f"set_cells({path!r}, {{'Sheet!C5': 12}})\n"
        f"add_rows({path!r}, rows)\n"
        f"delete_rows({path!r}, rows, key='column')\n"
        f"add_sheet({path!r}, name, rows)"
    )
