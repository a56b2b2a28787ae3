"""Reads a workbook for comparison: its cells as the user sees them, and its other features, such as charts."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import BinaryIO, NamedTuple

from codeact.analyst.office.cell_addresses import LAST_COLUMN, LAST_ROW, column_number, moved
from codeact.analyst.office.office_archive import OfficeArchive, TooLarge
from codeact.messages import Message

_MAX_SHEETS = 100
_DATE_FORMATS = {*range(14, 23), *range(27, 37), 45, 47, *range(50, 59)}
CHARTS = Message("charts")
_HIDDEN_ROWS, _HIDDEN_COLUMNS = Message("hidden rows"), Message("hidden columns")
_COLUMN_WIDTHS = Message("column widths")
# The features that a workbook can lose. Some are found by the names of the archive's parts, and some as XML elements.
_PARTS = {
    CHARTS: r"charts/chart(Ex)?\d*\.xml",
    Message("pictures"): r"media/[^/]+",
    Message("macros"): r"vbaProject\.bin",
    Message("pivot tables"): r"pivotTables/[^/]+\.xml",
    Message("slicers"): r"slicers/[^/]+\.xml",
    Message("Excel tables"): r"tables/[^/]+\.xml",
    Message("links to other files"): r"externalLinks/[^/]+\.xml",
    Message("data connections"): r"connections\.xml",
    Message("controls"): r"(ctrlProps|activeX)/[^/]+\.xml",
    Message("embedded objects"): r"embeddings/[^/]+",
}
_ELEMENTS = {
    "sparkline": Message("sparklines"),
    "cfRule": Message("conditional formats"),
    "dataValidation": Message("validation rules"),
    "mergeCell": Message("merged areas"),
    "hyperlink": Message("hyperlinks"),
    "pane": Message("frozen panes"),
    "autoFilter": Message("filters"),
    "sheetProtection": Message("sheet protections"),
    "definedName": Message("named ranges"),
    "comment": Message("comments"),
    "sp": Message("text boxes and shapes"),
}


class Cell(NamedTuple):
    """`value` is a constant or a saved result, and None if there is neither. Text is in quotes."""

    value: str | None
    formula: str | None
    styled: bool


#: The cells that hold something, by column.
Row = dict[int, Cell]


@dataclass
class Workbook:
    """A workbook's cells, and how many it has of each feature.

    `chart_elements` counts the XML elements of the charts, and so shows when a library rewrote them with less detail.
    `cut` means that the workbook was too large to read completely.
    """

    sheets: dict[str, dict[int, Row]] = field(default_factory=dict)
    features: Counter[str] = field(default_factory=Counter)
    chart_elements: int = 0
    cut: bool = False


def read_workbook(file: BinaryIO) -> Workbook | None:
    """Read as much of the workbook as the limits allow. Returns `None` if the file is not a workbook."""
    try:
        return _Reader(OfficeArchive(file)).read()
    except Exception:
        return None


class _Reader:
    def __init__(self, archive: OfficeArchive) -> None:
        self._archive, self._book = archive, Workbook()
        self._strings: list[str] = []
        self._dated: list[bool] = []
        self._epoch = datetime(1899, 12, 30)

    def read(self) -> Workbook | None:
        archive, book = self._archive, self._book
        parts, listed = archive.related(archive.main, "worksheet"), archive.find_all(archive.main, "sheet")
        if not 0 < len(listed) <= _MAX_SHEETS:
            return None
        for name, pattern in _PARTS.items():
            book.features[name] = sum(bool(re.search(f"(^|/){pattern}$", part)) for part in archive.parts)
        book.features[Message("hidden sheets")] = sum(
            entry.get("state", "visible") != "visible" for entry in listed
        )
        book.sheets = {entry["name"]: {} for entry in listed if entry["id"] in parts}
        try:
            archive.parse(archive.main, self._count)
            for part in archive.related(archive.main, "sharedStrings").values():
                self._read_strings(part)
            for part in archive.related(archive.main, "styles").values():
                self._read_styles(part)
            for entry in (entry for entry in listed if entry["id"] in parts):
                self._read_sheet(parts[entry["id"]], book.sheets[entry["name"]])
            for part in sorted(archive.parts):
                if re.search(r"(drawings/drawing|comments?)\d*\.xml$", part):
                    archive.parse(part, self._count)
                elif re.search(f"{_PARTS[CHARTS]}$", part):
                    archive.parse(part, self._count_in_chart)
        except TooLarge:
            book.cut = True
        return book

    def _count(self, name: str, attributes: dict[str, str], text: str, parent: str) -> None:
        features = self._book.features
        if name in _ELEMENTS:
            features[_ELEMENTS[name]] += 1
        elif name == "workbookPr" and _is_on(attributes, "date1904"):
            self._epoch = datetime(1904, 1, 1)
        elif name == "row":
            features[_HIDDEN_ROWS] += _is_on(attributes, "hidden")
        elif name == "col":
            count = int(attributes.get("max", 0)) - int(attributes.get("min", 0)) + 1
            features[_HIDDEN_COLUMNS] += count * _is_on(attributes, "hidden")
            features[_COLUMN_WIDTHS] += count * _is_on(attributes, "customWidth")

    def _count_in_chart(self, name: str, attributes: dict[str, str], text: str, parent: str) -> None:
        self._book.chart_elements += name not in ("pt", "v")

    def _read_strings(self, part: str) -> None:
        pieces: list[str] = []

        def visit(name: str, attributes: dict[str, str], text: str, parent: str) -> None:
            if name == "t" and parent != "rPh":
                pieces.append(text)
            elif name == "si":
                self._strings.append("".join(pieces))
                pieces.clear()

        self._archive.parse(part, visit)

    def _read_styles(self, part: str) -> None:
        dated = set(_DATE_FORMATS)

        def visit(name: str, attributes: dict[str, str], text: str, parent: str) -> None:
            if name == "numFmt" and parent == "numFmts":
                code = re.sub(r'"[^"]*"|\[[^]]*\]|[\\_*].', "", attributes.get("formatCode", "")[:255])
                (dated.add if re.search("(?i)[dmyhs]", code) else dated.discard)(int(attributes["numFmtId"]))
            elif name == "xf" and parent == "cellXfs":
                self._dated.append(int(attributes.get("numFmtId", 0)) in dated)

        self._archive.parse(part, visit)

    def _read_sheet(self, part: str, rows: dict[int, Row]) -> None:
        cells: Row = {}
        content: dict[str, list[str]] = {}
        filled: dict[str, tuple[str, int, int]] = {}
        shared, number, column = "", 0, 0

        def visit(name: str, attributes: dict[str, str], text: str, parent: str) -> None:
            nonlocal cells, shared, number, column
            if (name in ("v", "f") and parent == "c") or (name == "t" and parent != "rPh"):
                content.setdefault(name, []).append(text)
                shared = attributes.get("si", shared)
            elif name == "c":
                place = re.fullmatch(r"([A-Z]{1,3})(\d{1,7})", attributes.get("r", ""))
                column, row = (column_number(place[1]), int(place[2])) if place else (column + 1, number + 1)
                formula = "".join(content["f"]) if "f" in content else None
                # When a formula is filled across cells, Excel stores its text only in the first cell.
                if shared and formula is not None:
                    first, top, left = filled.setdefault(shared, (formula, row, column))
                    formula = formula or moved(first, row - top, column - left)
                style = int(attributes.get("s", 0))
                value = self._value(attributes.get("t", "n"), content, style)
                if formula is not None or value not in (None, "''"):
                    self._archive.spend(len(value or "") + len(formula or "") + 20)
                    cells[column] = Cell(value, formula, bool(style))
                content.clear()
                shared = ""
                return
            elif name == "row":
                number, column = int(attributes.get("r", number + 1)), 0
                if number > LAST_ROW or max(cells, default=0) > LAST_COLUMN:
                    raise TooLarge
                if cells:
                    self._archive.spend(40)
                    rows.setdefault(number, {}).update(cells)
                    cells = {}
            self._count(name, attributes, text, parent)

        self._archive.parse(part, visit)

    def _value(self, kind: str, content: dict[str, list[str]], style: int) -> str | None:
        text = "".join(content.get("t") or content.get("v") or ())
        if kind in ("str", "inlineStr") and content.keys() & {"t", "v"}:
            return repr(text)
        if not text:
            return None
        if kind == "s":
            return repr(self._strings[int(text)])
        if kind == "b":
            return "TRUE" if text in ("1", "true") else "FALSE"
        with suppress(ValueError, OverflowError):
            if kind == "n" and style < len(self._dated) and self._dated[style]:
                moment = self._epoch + timedelta(seconds=round(float(text) * 86400))
                return str(moment.time() if 0 <= float(text) < 1 else moment).removesuffix(" 00:00:00")
            return f"{float(text):.15g}"
        return repr(text)[1:-1]


def _is_on(attributes: dict[str, str], name: str) -> bool:
    return attributes.get(name) in ("1", "true")
