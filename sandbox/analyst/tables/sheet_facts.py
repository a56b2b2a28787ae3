"""Reads the facts about a sheet that a DataFrame lacks: its size, merged cells, and formulas without results."""

import re
from dataclasses import dataclass, field
from typing import IO, Any

import xlrd
from lxml import etree
from openpyxl.utils import column_index_from_string, range_boundaries

from sandbox.analyst.tables.grid import Merge
from sandbox.analyst.workbooks.package import local_name

_MAX_XML = 300 << 20
_ESCAPE = re.compile(rb"_x[0-9A-F]{4}_")
_FORMULA = re.compile(
    rb'<(?:\w+:)?c(?: [^<>]*(t="str")[^<>]*| [^<>]*)?><(?:\w+:)?f(?: [^>]*)?'
    rb"(?:/>|(?<!/)>[^<]*</(?:\w+:)?f>)(?:<(?:\w+:)?v>([^<]*))?"
)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


@dataclass
class SheetFacts:
    """What is known about a sheet besides its values.

    `formats` has the number formats in each column's first rows.
    """

    height: int = 0
    width: int = 1
    hidden: bool = False
    uncomputed: bool = False
    zero_results: bool = False
    other_results: bool = False
    escaped: bool = False
    partly_scanned: bool = False
    merges: list[Merge] = field(default_factory=list)
    formats: dict[int, set[str]] = field(default_factory=dict)


def xls_facts(book: Any, name: str) -> SheetFacts:
    source = book.sheet_by_name(name)
    sheet = SheetFacts(source.nrows, max(1, source.ncols), hidden=bool(source.visibility))
    sheet.merges = [Merge(*merge) for merge in source.merged_cells]
    for row in range(min(40, source.nrows)):
        for index, cell in enumerate(source.row(row)):
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                form = book.format_map.get(book.xf_list[cell.xf_index].format_key)
                sheet.formats.setdefault(index, set()).add(form.format_str if form else "")
    return sheet


def xlsx_facts(xml: IO[bytes]) -> SheetFacts:
    """Scan a sheet's XML, since openpyxl's streaming omits or misreports these things."""
    sheet, chunk = SheetFacts(), b""
    merges: set[bytes] = set()
    while xml.tell() < _MAX_XML and (more := xml.read(4 << 20)):
        # Process only complete rows, so that no cell is split between two chunks.
        whole, end, chunk = (
            (chunk + more).rpartition(b"row>") if len(more) == 4 << 20 else (chunk + more, b"", b"")
        )
        if cells := re.findall(rb'c r="([A-Z]{1,3})(\d+)"[^>/]*>', whole := whole + end):
            widest = max(column_index_from_string(letters.decode()) for letters in {c[0] for c in cells})
            sheet.height, sheet.width = int(cells[-1][1]), max(sheet.width, widest)
        merges.update(re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', whole)[:50_000])
        results = set(_FORMULA.findall(whole)) if b"f>" in whole else set()
        sheet.uncomputed |= (b"", b"") in results
        sheet.zero_results |= any(result == b"0" for _, result in results)
        sheet.other_results |= any(result not in (b"", b"0") for _, result in results)
        sheet.escaped |= has_escapes(whole)
    sheet.partly_scanned = bool(xml.read(1))
    for reference in sorted(merges):
        left, top, right, bottom = range_boundaries(reference.decode())
        sheet.merges.append(Merge(top - 1, bottom, left - 1, right))
    return sheet


def has_escapes(xml: bytes) -> bool:
    """Whether the XML has Excel's escapes, such as `_x000D_` for a carriage return. openpyxl does not decode them."""
    return _ESCAPE.search(xml) is not None


def ods_facts(content: IO[bytes]) -> dict[str, SheetFacts]:
    """The facts of each sheet in an OpenDocument spreadsheet."""
    sheets, sheet, row = {}, SheetFacts(), 0
    for _, element in etree.iterparse(
        content, tag=(f"{_ODS}table-row", f"{_ODS}table"), resolve_entities=False
    ):
        if local_name(element) == "table":
            sheets[element.get(f"{_ODS}name")], sheet, row = sheet, SheetFacts(), 0
            continue
        column, below = 0, row + int(element.get(f"{_ODS}number-rows-repeated", 1))
        for cell in element:
            down, across = (int(cell.get(f"{_ODS}number-{way}-spanned", 1)) for way in ("rows", "columns"))
            if down * across > 1:
                sheet.merges.append(Merge(row, row + down, column, column + across))
            column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            if len(cell):
                sheet.height, sheet.width = below, max(sheet.width, column)
        row = below
        element.clear()
    return sheets
