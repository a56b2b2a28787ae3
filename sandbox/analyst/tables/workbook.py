"""Plans the reading of workbooks: xlsx, xls, xlsb and ods."""

import datetime
import io
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import pandas as pd
import xlrd
from pandas.io.parsers import TextParser
from python_calamine import SheetVisibleEnum

from sandbox.analyst.tables.columns import fix_columns
from sandbox.analyst.tables.grid import Grid
from sandbox.analyst.tables.headers import follow_layout
from sandbox.analyst.tables.layout import find_layout
from sandbox.analyst.tables.plan import NoTable, Plan, Tables, Unreadable, assign, failing, too_large
from sandbox.analyst.tables.regions import separate_tables, table_names
from sandbox.analyst.tables.rows import fix_rows
from sandbox.analyst.tables.sheet_facts import SheetFacts, has_escapes, ods_facts, xls_facts, xlsx_facts
from sandbox.analyst.workbooks.book import MAX_XML, WorkbookError, main_part, sheet_parts
from sandbox.analyst.workbooks.calculation import recalculated
from sandbox.analyst.workbooks.package import Package
from sandbox.messages import Message

_MAX_CELLS = 400_000
# calamine holds a sheet as one block, its empty cells included.
_CALAMINE_CELL_BYTES = 32
_NO_RESULTS = Message(
    "Some formulas have no saved result and could not be calculated, so they are read as missing."
)


def xls_tables(path: str) -> Tables:
    """The tables in a workbook of the format before 2007."""
    try:
        opened = xlrd.open_workbook(path, formatting_info=True, on_demand=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        raise Unreadable(
            Message("the workbook is password-protected or is not Excel's ({error})", error=error)
        ) from None
    with pd.ExcelFile(opened, engine="xlrd") as book:
        start = Plan("excel", f"pd.read_excel({path!r}", pd.DataFrame, epoch=_epoch(opened.datemode))
        for name in book.sheet_names:
            yield from _sheet_tables(start, book, name, xls_facts(opened, name))


def calamine_tables(path: str, package: Package) -> Tables:
    """The tables in an xlsb or ods workbook."""
    if too_large(package.unpacked() // 2):
        raise NoTable(Message("a workbook too large to examine"))
    facts = ods_facts(package.open("content.xml")) if "content.xml" in package else {}
    _check_extent(list(facts.values()))
    with pd.ExcelFile(path, engine="calamine") as book:
        start = Plan("excel", f"pd.read_excel({path!r}, engine='calamine'", pd.DataFrame)
        hidden = {s.name for s in book.book.sheets_metadata if s.visible != SheetVisibleEnum.Visible}
        for name in book.sheet_names:
            source = book.book.get_sheet_by_name(name)
            sheet = facts.get(name) or SheetFacts(source.total_height + 1, source.total_width + 1)
            sheet.hidden = name in hidden
            yield from _sheet_tables(start, book, name, sheet)


def xlsx_tables(path: str, package: Package) -> Tables:
    """The tables in an xlsx workbook. Formulas without saved results are calculated first."""
    parts, main = sheet_parts(package), main_part(package)
    if package.unpacked_xml() - sum(map(package.size, parts.values())) > MAX_XML:
        raise NoTable(Message("a workbook too large to examine; read it with openpyxl's read_only mode"))
    root = package.xml(main)
    facts = {name: xlsx_facts(package.open(part)) for name, part in parts.items()}
    # Some programs save 0 as every formula's result, and rely on Excel to recalculate when it opens the file.
    zeros = root.find("{*}calcPr[@fullCalcOnLoad]") is not None and not any(
        f.other_results for f in facts.values()
    )
    escaped = any(has_escapes(package.read(part)) for part in package.related(main, "sharedStrings").values())
    # openpyxl finds no sheets in Strict Open XML.
    strict = "purl.oclc.org" in root.tag
    calculated = cache(partial(_calculated, path))
    opened = cache(lambda data, engine: pd.ExcelFile(io.BytesIO(data) if data else path, engine=engine))
    from_1904 = any(item.get("date1904") in ("1", "true") for item in root.iterfind("{*}workbookPr"))
    hidden = {
        item.get("name") for item in root.iterfind("{*}sheets/*") if item.get("state", "visible") != "visible"
    }
    for name, sheet in facts.items():
        start, data = Plan("excel", f"pd.read_excel({path!r}", pd.DataFrame, epoch=_epoch(from_1904)), b""
        sheet.hidden, sheet.uncomputed = name in hidden, sheet.uncomputed or (zeros and sheet.zero_results)
        if sheet.uncomputed and (data := calculated()):
            start.reader, start.plain_read = (
                f"pd.read_excel(recalculated({path!r})",
                "its formulas have no results",
            )
            start.changes.append(Message("Its formulas had no saved results, so loading calculates them."))
            sheet.uncomputed = xlsx_facts(Package(data).open(parts[name])).uncomputed
        if not strict:
            _add_formats(sheet, opened(data, "openpyxl").book[name])
        if unusual := strict or ((escaped or sheet.escaped) and _fits([sheet])):
            _check_extent([sheet])
            start.reader += ", engine='calamine'"
        elif main != "xl/workbook.xml":
            start.reader += ", engine='openpyxl'"
        yield from _sheet_tables(start, opened(data, "calamine" if unusual else "openpyxl"), name, sheet)


def _epoch(from_1904: bool) -> str:
    return "1904-01-01" if from_1904 else "1899-12-30"


def _calculated(path: str) -> bytes:
    try:
        return recalculated(path).getvalue()
    except WorkbookError:
        return b""


def _fits(sheets: list[SheetFacts]) -> bool:
    return not too_large(sum(sheet.height * sheet.width for sheet in sheets) * _CALAMINE_CELL_BYTES)


def _check_extent(sheets: list[SheetFacts]) -> None:
    if not _fits(sheets):
        raise NoTable(Message("a workbook whose cells lie too far apart to examine"))


def _add_formats(sheet: SheetFacts, source: Any) -> None:
    if not sheet.height:
        sheet.height, sheet.width = source.max_row or 0, source.max_column or 50
    for row in source.iter_rows(max_row=40, max_col=min(sheet.width, 200)):
        for index, cell in enumerate(row):
            if isinstance(cell.value, int | float):
                sheet.formats.setdefault(index, set()).add(cell.number_format)


def _sheet_tables(start: Plan, book: pd.ExcelFile, name: str, sheet: SheetFacts) -> Tables:
    several = len(book.sheet_names) > 1
    try:
        for title, make in _plans(start, book, name, sheet):
            yield " / ".join(filter(None, [name * several, title])) or None, make
    # An unreadable sheet must not stop the other sheets from being read.
    except Exception as error:
        yield name if several else None, failing(error)


def _plans(start: Plan, book: pd.ExcelFile, name: str, sheet: SheetFacts) -> Iterator[tuple[str, Any]]:
    limit, several = max(50, _MAX_CELLS // sheet.width), len(book.sheet_names) > 1
    cells = book.parse(name, header=None, dtype=object, na_filter=False, nrows=limit).to_numpy().tolist()
    grid = Grid([[_text(cell) for cell in row] for row in cells], sheet.merges)
    if not any(cell.strip() for row in grid.rows for cell in row):
        raise NoTable(Message("an empty sheet")) if several else Unreadable(Message("the workbook is empty"))
    plan = start.copy()
    plan.load = partial(_load, cells)
    plan.reader += f", sheet_name={name!r}" * several
    if sheet.hidden:
        plan.explain(Message("This sheet is hidden."))
    if sheet.uncomputed:
        plan.warnings.append(_NO_RESULTS)
    parts = separate_tables(grid) if sheet.height <= limit else [grid]
    for title, part in zip(table_names(parts), parts, strict=True):
        yield title * (len(parts) > 1), partial(_complete, plan, part, sheet, sheet.height <= limit)


def _complete(start: Plan, grid: Grid, sheet: SheetFacts, whole: bool) -> Plan:
    plan, layout = start.copy(), find_layout(grid, whole)
    if not whole:
        plan.rows, plan.estimated = sheet.height - layout.body, sheet.partly_scanned
        plan.warnings.append(
            Message("The end of the sheet was not examined; check df.tail() for total rows and notes.")
        )
    if grid.has_more_below and not grid.columns:
        # Fix the columns, since the width that pandas infers depends on which rows it reads.
        used = (max(grid.filled(row), default=0) for row in range(layout.start, layout.end))
        plan.options["usecols"] = range(max(used) + 1)
    follow_layout(plan, grid, layout)
    fix_columns(plan, fix_rows(plan, grid, layout))
    if not (grid.top or grid.columns):
        _restore_zeros(plan, sheet)
    return plan


def _text(cell: object) -> str:
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if pd.isna(cell) else str(cell)


def _load(cells: list[list[Any]], options: dict[str, Any]) -> pd.DataFrame:
    """Parse a sheet's cells as `read_excel` would, without unpacking the workbook again."""
    rows = [list(row) for row in cells]
    return TextParser(rows, **({"header": 0, "skip_blank_lines": False} | options)).read(options.get("nrows"))


def _restore_zeros(plan: Plan, sheet: SheetFacts) -> None:
    """Add a step that restores the leading zeros that a format such as 00000 shows but the cell does not hold."""
    for index, formats in sheet.formats.items():
        if len(formats) == 1 and re.fullmatch("0{3,}", form := min(formats)):
            names, frame = list(plan.positions or plan.load(plan.options).columns), plan.frame()
            if index < len(names) and names[index] in frame and frame[names[index]].dtype.kind in "if":
                padded = f"@.map('{{:0{len(form)}.0f}}'.format, na_action='ignore')"
                plan.steps.append(assign([names[index]], [], padded))
