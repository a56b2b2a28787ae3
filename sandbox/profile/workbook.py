"""Plans the reading of Excel workbooks, both xls and xlsx."""

import datetime
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
import xlrd
from openpyxl.utils import column_index_from_string, range_boundaries
from pandas.io.parsers import TextParser

from sandbox.profile.columns import fix_columns
from sandbox.profile.layout import Grid, Merge, find_layout, follow_layout
from sandbox.profile.plan import NoTable, Plan, Unreadable, assign
from sandbox.profile.rows import fix_rows

_MAX_CELLS = 400_000
_MAX_XML = 300 << 20
_MAX_STRINGS = 60 << 20


@dataclass
class _Sheet:
    height: int = 0
    width: int = 1
    hidden: bool = False
    uncomputed: bool = False
    partly_scanned: bool = False
    merges: list[Merge] = field(default_factory=list)
    formats: dict[int, set[str]] = field(default_factory=dict)


def sheets(path: str, old: bool) -> Iterator[tuple[str | None, Callable[[], Plan]]]:
    """Each sheet's name, and a function that plans how to read it. `old` means the xls format."""
    with _open_xls(path) if old else _open_xlsx(path) as book:
        several = len(book.sheet_names) > 1
        for name in book.sheet_names:
            yield name if several else None, partial(_plan, path, book, name, several)


def _open_xls(path: str) -> pd.ExcelFile:
    try:
        book = xlrd.open_workbook(path, formatting_info=True, on_demand=True, logfile=io.StringIO())
    except xlrd.XLRDError as error:
        raise Unreadable(f"the workbook is password-protected or is not Excel's ({error})") from None
    return pd.ExcelFile(book, engine="xlrd")


def _open_xlsx(path: str) -> pd.ExcelFile:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "/worksheets/" not in part.filename]
        if sum(part.file_size for part in parts if part.filename.endswith(".xml")) > _MAX_STRINGS:
            raise NoTable("a workbook too large to examine; read it with openpyxl's read_only mode")
    return pd.ExcelFile(path, engine="openpyxl")


def _plan(path: str, book: pd.ExcelFile, name: str, several: bool) -> Plan:
    old = book.engine == "xlrd"
    sheet = _scan_xls(book.book, name) if old else _scan_xlsx(book.book[name])
    limit = max(50, _MAX_CELLS // sheet.width)
    cells = book.parse(name, header=None, dtype=object, na_filter=False, nrows=limit).to_numpy().tolist()
    grid = Grid([[_text(cell) for cell in row] for row in cells], sheet.merges)
    if not any(cell.strip() for row in grid.rows for cell in row):
        raise NoTable("an empty sheet") if several else Unreadable("the workbook is empty")
    plan = Plan("excel", f"pd.read_excel({path!r}", partial(_load, cells))
    if several:
        plan.reader += f", sheet_name={name!r}"
    if book.book.datemode if old else book.book.epoch.year == 1904:
        plan.epoch = "1904-01-01"
    layout = find_layout(grid, whole=sheet.height <= limit)
    if sheet.height > limit:
        plan.rows, plan.estimated = sheet.height - layout.body, sheet.partly_scanned
        plan.warnings.append(
            "The end of the sheet was not examined; check df.tail() for total rows and notes."
        )
    if sheet.hidden:
        plan.warnings.append("This sheet is hidden.")
    if sheet.uncomputed:
        plan.warnings.append("Some formulas have no saved result, so they are read as missing.")
    follow_layout(plan, grid, layout)
    fix_columns(plan, fix_rows(plan, grid, layout))
    _restore_zeros(plan, sheet)
    return plan


def _text(cell: object) -> str:
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if pd.isna(cell) else str(cell)


def _load(cells: list[list[Any]], options: dict[str, Any]) -> pd.DataFrame:
    """What `read_excel` does with a sheet's cells, without unpacking the workbook again."""
    rows = [list(row) for row in cells]
    return TextParser(rows, **({"header": 0, "skip_blank_lines": False} | options)).read()


def _restore_zeros(plan: Plan, sheet: _Sheet) -> None:
    """A number format such as 00000 shows leading zeros that the cell does not hold."""
    for index, formats in sheet.formats.items():
        if len(formats) == 1 and re.fullmatch("0{3,}", form := min(formats)):
            names, frame = list(plan.positions or plan.load(plan.options).columns), plan.frame()
            if index < len(names) and names[index] in frame and frame[names[index]].dtype.kind in "if":
                padded = f"@.map('{{:0{len(form)}.0f}}'.format, na_action='ignore')"
                plan.steps.append(assign([names[index]], [], padded))


def _scan_xls(book: Any, name: str) -> _Sheet:
    source = book.sheet_by_name(name)
    sheet = _Sheet(source.nrows, max(1, source.ncols), hidden=bool(source.visibility))
    sheet.merges = [Merge(*merge) for merge in source.merged_cells]
    for row in range(min(40, source.nrows)):
        for index, cell in enumerate(source.row(row)):
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                form = book.format_map.get(book.xf_list[cell.xf_index].format_key)
                sheet.formats.setdefault(index, set()).add(form.format_str if form else "")
    return sheet


def _scan_xlsx(source: Any) -> _Sheet:
    """Scan a sheet's XML for its size, merges and formulas, which openpyxl's streaming omits or misreports."""
    sheet = _Sheet(hidden=source.sheet_state != "visible")
    merges: set[bytes] = set()
    with source._get_source() as xml:
        chunk = b""
        while xml.tell() < _MAX_XML and (more := xml.read(4 << 20)):
            chunk = chunk[-200:] + more
            if cells := re.findall(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>', chunk):
                widest = max(column_index_from_string(letters.decode()) for letters in {c[0] for c in cells})
                sheet.height, sheet.width = int(cells[-1][1]), max(sheet.width, widest)
            merges.update(re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', chunk)[:50_000])
            sheet.uncomputed |= bool(re.search(rb'(?<!t="str")><f>[^<]*</f>(<v ?/>|<v></v>)?</c>', chunk))
        sheet.partly_scanned = bool(xml.read(1))
    if not sheet.height:
        sheet.height, sheet.width = source.max_row or 0, source.max_column or 50
    for reference in sorted(merges):
        left, top, right, bottom = range_boundaries(reference.decode())
        sheet.merges.append(Merge(top - 1, bottom, left - 1, right))
    for row in source.iter_rows(max_row=40, max_col=min(sheet.width, 200)):
        for index, cell in enumerate(row):
            if isinstance(cell.value, int | float):
                sheet.formats.setdefault(index, set()).add(cell.number_format)
    return sheet
