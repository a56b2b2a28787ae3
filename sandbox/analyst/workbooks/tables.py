"""Finds a table in a sheet by its headings, which are named as in the loaded DataFrame."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sandbox.analyst.tables.grid import Grid, Merge
from sandbox.analyst.tables.headers import joined_names
from sandbox.analyst.tables.layout import find_layout
from sandbox.analyst.tables.regions import separate_tables
from sandbox.analyst.tables.totals import is_bare_total
from sandbox.analyst.workbooks.book import Book, Sheet, Value, WorkbookError
from sandbox.analyst.workbooks.references import references


@dataclass
class SheetTable:
    """A table's columns by heading, and its rows from the first record to the last."""

    sheet: Sheet
    columns: dict[str, int]
    records: range
    totals: set[int]

    def column(self, heading: object) -> int | None:
        return next((c for name, c in self.columns.items() if _key(name) == _key(heading)), None)


def find_table(book: Book, sheet: Sheet | None, headings: Collection[object]) -> SheetTable:
    """The one table that has these headings, in `sheet` or else anywhere."""
    tables = [table for each in ([sheet] if sheet else book.sheets.values()) for table in tables_of(each)]
    fitting = [table for table in tables if all(map(table.column, headings))]
    if len(fitting) == 1:
        return fitting[0]
    if len(names := list(dict.fromkeys(table.sheet.name for table in fitting))) > 1:
        raise WorkbookError(f"several sheets fit. Say which, with sheet= and one of {names}")
    if fitting:
        raise WorkbookError(f"the sheet {names[0]!r} has several tables that fit. Use set_cells")
    known = "; ".join(f"{table.sheet.name!r} has {list(table.columns)[:30]}" for table in tables[:5])
    raise WorkbookError(f"no table has the columns {list(headings)}. {known}")


def tables_of(sheet: Sheet) -> Iterator[SheetTable]:
    """The tables in a sheet, from the top."""
    grid = _grid(sheet)
    formulas = dict(sheet.formulas())
    sums = {row for (row, column), formula in formulas.items() if _sums_column(formula, row, column)}
    for part in separate_tables(grid) if grid.rows else ():
        layout, span = find_layout(part, whole=True), part.columns or range(max(map(len, grid.rows)))
        names = joined_names(part, layout, len(span)) if layout.body > layout.start else []
        columns = {
            name: c + 1 for c, name in zip(span, names, strict=False) if not name.startswith("Unnamed: ")
        }
        filled = {
            row + 1: cells
            for row in range(layout.body, layout.end)
            if (cells := list(part.filled(row).values()))
        }
        totals = {row for row, cells in filled.items() if row in sums or is_bare_total(cells[0])}
        records = [row for row in filled if row not in totals]
        rows = range(records[0], records[-1] + 1) if records else range(layout.body + 1, layout.body + 1)
        yield SheetTable(sheet, columns, rows, totals)


def as_text(value: Value) -> str:
    """A value as a person would type it."""
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _grid(sheet: Sheet) -> Grid:
    rows: list[list[str]] = []
    for row, column in sorted(sheet.cells):
        value = sheet.value((row, column))
        # Treat a formula that has no result yet as a number.
        if (
            text := "0"
            if value is None and sheet.formula((row, column)) is not None
            else as_text(value).strip()
        ):
            rows += ([] for _ in range(row - len(rows)))
            rows[-1] += [*[""] * (column - 1 - len(rows[-1])), text]
    width = max(map(len, rows), default=0)
    merges = [Merge(a.rows[0] - 1, a.rows[-1], a.columns[0] - 1, a.columns[-1]) for a in sheet.merges]
    return Grid([row + [""] * (width - len(row)) for row in rows], merges)


def _sums_column(formula: str, row: int, column: int) -> bool:
    """Whether a formula covers a range of its own column that lies above it, as a total does."""
    return any(
        not sheet and area.is_range and list(area.columns[:2]) == [column] and area.rows[-1] < row
        for sheet, area in references(formula)
    )


def _key(heading: object) -> str:
    return "".join(str(heading).split()).casefold()
