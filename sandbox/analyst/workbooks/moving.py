"""Inserts and deletes rows, and moves everything in the workbook that refers to the rows below."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection
from dataclasses import dataclass

from sandbox.analyst.workbooks.book import Sheet, WorkbookError
from sandbox.analyst.workbooks.package import Element, local_name
from sandbox.analyst.workbooks.references import LAST_ROW, Area, Corner, rewrite

_FORMULAS = {"f", "formula", "formula1", "formula2", "definedName"}
_FORMULAS |= {"calculatedColumnFormula", "totalsRowFormula"}
# These elements cover a table's rows, so their ranges grow when rows are added to the table.
_GROWING = {"table", "autoFilter", "sortState", "sortCondition", "worksheetSource"}
# These container elements are removed when their last child is removed.
_HOLDERS = {"mergeCells", "dataValidations", "hyperlinks", "ignoredErrors", "protectedRanges", "sparklines"}
_HOLDERS |= {"conditionalFormattings", "sparklineGroups"}
_VML_ROW = re.compile(rb"(<\w+:Row>\s*)(\d+)")
_VML_ANCHOR = re.compile(rb"(<\w+:Anchor>)([\d,\s]+)")


@dataclass(frozen=True)
class Insertion:
    """An insertion of `count` rows, the first of which becomes row `at`.

    With `joins_above`, a range that ends just above the new rows grows to include them. With `joins_below`, so
    does a range that begins just below them. `records` has the data rows of the table that they are added to.
    """

    at: int
    count: int
    records: range = range(0)
    joins_above: bool = False
    joins_below: bool = False

    def row(self, number: int) -> int | None:
        return min(number + self.count, LAST_ROW) if number >= self.at else number

    def nearest(self, number: int) -> int:
        return self.row(number) or number

    def area(self, area: Area, grows: bool, own_row: int = 0) -> Area | None:
        top, bottom = area.rows[0], area.rows[-1]
        grows &= area.is_range and (top < bottom or len(self.records) == 1)
        # Do not extend a running total, whose range ends at its own row. Do extend a range with a fixed end, as in a
        # share of the total.
        grows &= own_row not in self.records or area.last.fixed_row or not self.joins_above
        if grows and self.joins_above and bottom == self.at - 1:
            return area.with_rows(top, bottom + self.count)
        if (
            grows
            and self.joins_below
            and top == self.at
            and (own_row not in self.records or area.first.fixed_row)
        ):
            return area.with_rows(top, self.nearest(bottom))
        return area.with_rows(self.nearest(top), self.nearest(bottom))


class Deletion:
    """A deletion of rows."""

    def __init__(self, rows: Collection[int]) -> None:
        self._gone, self._order = set(rows), sorted(set(rows))

    def row(self, number: int) -> int | None:
        return None if number in self._gone else self.nearest(number)

    def nearest(self, number: int) -> int:
        return number - bisect_left(self._order, number)

    def area(self, area: Area, grows: bool, own_row: int = 0) -> Area | None:
        top, bottom = self.nearest(area.rows[0]), area.rows[-1] - bisect_right(self._order, area.rows[-1])
        return (
            area.with_rows(top, LAST_ROW if area.rows[-1] == LAST_ROW else bottom) if top <= bottom else None
        )


Move = Insertion | Deletion


def move_rows(sheet: Sheet, move: Move, on_resized: Callable[[Element], object]) -> None:
    """Insert or delete rows in `sheet`. `on_resized` is called with each cell whose formula's range changes size."""
    book, package = sheet.book, sheet.book.package
    _check(sheet, move)
    sheet.expand_addresses_and_formulas()
    for other in book.sheets.values():
        if other is not sheet and any(
            sheet.name.casefold() in f.replace("''", "'").casefold() for _, f in other.formulas()
        ):
            other.expand_addresses_and_formulas()
        drawings = package.related(other.part, "drawing").values()
        for root in (other.root, *other.related("table")):
            _move_formulas(root, sheet.name, other is sheet, move, on_resized)
        for drawing in drawings:
            _move_charts(sheet, drawing, move)
    for chart_sheet in package.related(book.part, "chartsheet").values():
        for drawing in package.related(chart_sheet, "drawing").values():
            _move_charts(sheet, drawing, move)
    _move_formulas(book.root, sheet.name, False, move, on_resized)
    for part in package.related(book.part, "pivotCacheDefinition").values():
        for source in package.xml(part).iter("{*}worksheetSource"):
            if source.get("sheet") == sheet.name:
                _move_areas(source, move)
    _move_cells(sheet, move)
    for root in (
        sheet.root,
        *(r for kind in ("table", "comments", "threadedComment", "pivotTable") for r in sheet.related(kind)),
    ):
        _move_areas(root, move)
    for root in (sheet.root, *sheet.related("drawing")):
        _move_anchors(root, move)
    for part in package.related(sheet.part, "vmlDrawing").values():
        package.write(part, _moved_notes(package.read(part), move))
    sheet.forget_positions()


def _check(sheet: Sheet, move: Move) -> None:
    """Raise `WorkbookError` for a change that Excel itself would refuse."""
    pivots = [Area.parse(root.find("{*}location").get("ref")) for root in sheet.related("pivotTable")]
    for what, areas in (("array formula", sheet.arrays().values()), ("pivot table", pivots)):
        for area in areas:
            new = move.area(area, grows=False)
            if len(new.rows) != len(area.rows) if new else what == "pivot table":
                raise WorkbookError(f"that would cut the {what} in {sheet.name}!{area}")
    for table in sheet.related("table"):
        area, frame = Area.parse(table.get("ref")), int(table.get("headerRowCount", 1))
        new = move.area(area, grows=False)
        if (
            not new
            or len(new.rows) <= frame + int(table.get("totalsRowCount", 0))
            or (frame and not move.row(area.rows[0]))
        ):
            raise WorkbookError(f"the Excel table in {sheet.name}!{area} must keep its header and one row")
    if (
        isinstance(move, Insertion)
        and max((row for row, _ in sheet.cells), default=0) + move.count > LAST_ROW
    ):
        raise WorkbookError(f"a sheet has at most {LAST_ROW:,} rows")


def _move_formulas(
    root: Element, name: str, is_own: bool, move: Move, on_resized: Callable[[Element], object]
) -> None:
    """Rewrite the formulas under `root` that refer to the sheet `name`. `is_own` means that `root` is part of it."""

    def moved(formula: str, cell: Element | None) -> str:
        own_row = int(cell.getparent().get("r")) if cell is not None and is_own else 0

        def change(sheet: str, area: Area) -> Area | None:
            if not (sheet.casefold() == name.casefold() if sheet else is_own):
                return area
            new = move.area(area, True, own_row) if area.first.row else area
            if cell is not None and (not new or len(new.rows) != len(area.rows) or not area.first.row):
                on_resized(cell)
            return new

        return rewrite(formula, change)

    for element in root.iter(*(f"{{*}}{tag}" for tag in _FORMULAS)):
        if element.text:
            parent = element.getparent()
            element.text = moved(element.text, parent if local_name(parent) == "c" else None)
    for link in root.iterfind("{*}hyperlinks/{*}hyperlink[@location]"):
        link.set("location", moved(link.get("location"), None))


def _move_charts(sheet: Sheet, drawing: str, move: Move) -> None:
    package = sheet.book.package
    for kind in ("chart", "chartEx"):
        for part in package.related(drawing, kind).values():
            _move_formulas(package.xml(part), sheet.name, False, move, lambda cell: None)


def _move_cells(sheet: Sheet, move: Move) -> None:
    for number, row in sheet.rows.items():
        if new := move.row(number):
            row.set("r", str(new))
        else:
            row.getparent().remove(row)
    for (number, column), cell in sheet.cells.items():
        cell.set("r", str(Corner(move.nearest(number), column)))


def _move_areas(root: Element, move: Move) -> None:
    """Move the areas that merges, rules, tables, links, comments and the like apply to."""

    def moved(areas: str, grows: bool) -> str:
        parsed = map(Area.parse, areas.split())
        return " ".join(
            str(new) for area in parsed if (new := move.area(area, grows) if area.first.row else area)
        )

    for element in root.xpath("descendant-or-self::*[@ref or @sqref or local-name()='sqref']"):
        tag, key = local_name(element), "ref" if "ref" in element.attrib else "sqref"
        if tag in ("dimension", "selection"):
            continue
        if tag == "sqref":
            element.text = new = moved(element.text or "", grows=True)
        else:
            element.set(key, new := moved(element.get(key), key == "sqref" or tag in _GROWING))
        if not new and element is not root:
            _remove(element.getparent() if tag == "sqref" else element)


def _remove(element: Element) -> None:
    parent = element.getparent()
    parent.remove(element)
    if "count" in parent.attrib:
        parent.set("count", str(len(parent)))
    if not len(parent) and local_name(parent) in _HOLDERS:
        _remove(parent.getparent() if local_name(parent) == "sparklines" else parent)


def _move_anchors(root: Element, move: Move) -> None:
    """Move pictures, charts, controls and page breaks. Their rows count from 0."""
    for start in root.iterfind(".//{*}from/{*}row"):
        anchor = start.getparent().getparent()
        if anchor.get("editAs") == "absolute":
            continue
        shift = move.nearest(int(start.text) + 1) - 1 - int(start.text)
        start.text = str(int(start.text) + shift)
        if (end := anchor.find("{*}to/{*}row")) is not None:
            keeps_size = anchor.get("editAs") == "oneCell"
            end.text = str(int(end.text) + shift if keeps_size else move.nearest(int(end.text) + 1) - 1)
    for page_break in root.iterfind("{*}rowBreaks/{*}brk"):
        page_break.set("id", str(move.nearest(int(page_break.get("id", 0)) + 1) - 1))


def _moved_notes(drawing: bytes, move: Move) -> bytes:
    """Move the boxes of comments. This uses regular expressions, since their VML is often not well-formed XML."""

    def row(text: bytes) -> bytes:
        return b"%d" % (move.nearest(int(text) + 1) - 1)

    def anchor(found: re.Match[bytes]) -> bytes:
        parts = [row(part) if n in (2, 6) else part for n, part in enumerate(found[2].split(b","))]
        return found[1] + b",".join(parts)

    def shape(found: re.Match[bytes]) -> bytes:
        own = _VML_ROW.search(found[0])
        if own and not move.row(int(own[2]) + 1):
            return b""
        return _VML_ANCHOR.sub(anchor, _VML_ROW.sub(lambda at: at[1] + row(at[2]), found[0]))

    return re.sub(rb"(?s)<(\w+):shape\s.*?</\1:shape>", shape, drawing)
