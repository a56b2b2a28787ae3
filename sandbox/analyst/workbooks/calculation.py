"""Works out formulas' results with formualizer, and saves only those that can be trusted.

No engine equals Excel. So the engine first calculates the workbook as it was. Where it does not give Excel's saved
result, that result stays while the formula's inputs are unchanged, and is taken out once they change.
"""

import io
import math
from bisect import bisect_left, insort
from collections.abc import Callable, Iterator
from pathlib import Path

import formualizer

from sandbox.analyst.workbooks.book import Book, ErrorValue, Position, Sheet, Value
from sandbox.analyst.workbooks.package import Element
from sandbox.analyst.workbooks.references import Area, Corner, reaches_further, references

#: The engine's result for a cell, or None if it has none.
Results = Callable[[str, Position], Value]
_ERRORS = {"Div": "#DIV/0!", "Na": "#N/A", "Value": "#VALUE!", "Ref": "#REF!", "Num": "#NUM!"}


def calculate(data: bytes) -> Results:
    """The results of a workbook's formulas."""
    try:
        sheets = Book(formualizer.recalculate_xlsx_bytes(data)["bytes"]).sheets
    except (OSError, RuntimeError, ValueError):
        return _calculate_leniently(data)

    def result(sheet: str, at: Position) -> Value:
        value = sheets[sheet].value(at)
        # Any other error, such as #NAME?, says what the engine cannot do.
        return None if isinstance(value, ErrorValue) and value not in _ERRORS.values() else value

    return result


def _calculate_leniently(data: bytes) -> Results:
    """The first way refuses a whole workbook for one unusual part. This one does not, but knows no Excel tables."""
    try:
        engine = formualizer.load_workbook_bytes(data)
        engine.set_temporal_egress("serial")
        engine.evaluate_all()
    except Exception:
        return lambda sheet, at: None

    def result(sheet: str, at: Position) -> Value:
        value = engine.get_value(sheet, *at)
        if isinstance(value, dict):
            return ErrorValue(_ERRORS[value["kind"]]) if value.get("kind") in _ERRORS else None
        return value if isinstance(value, int | float | str) else None

    return result


def recalculated(path: str) -> io.BytesIO:
    """The workbook with a result for each formula that the engine can work out. The file is not changed."""
    book = Book(data := Path(path).read_bytes(), repr(path))
    Recalculation(book, data).finish(data)
    return io.BytesIO(book.package.to_bytes())


class Recalculation:
    """Keeps a workbook's results right through an edit. Make it before the edit, and `finish` it after."""

    def __init__(self, book: Book, data: bytes) -> None:
        self._book = book
        self._changed: dict[str, dict[int, list[int]]] = {}
        # These are elements, which stay the same as rows move.
        self._doubted: set[Element] = set()
        self._edited: set[Element] = set()
        saved = [(sheet, at, sheet.value(at)) for sheet in book.sheets.values() for at, _ in _computed(sheet)]
        # Some programs write 0 for every result, and leave the work to Excel.
        if (
            all(value == 0 for *_, value in saved)
            and book.root.find("{*}calcPr[@fullCalcOnLoad]") is not None
        ):
            for sheet, at, _ in saved:
                sheet.set_result(at, None)
        elif saved := [item for item in saved if item[2] is not None]:
            results = calculate(data)
            self._doubted = {s.cells[at] for s, at, value in saved if not _same(value, results(s.name, at))}

    def edited(self, cell: Element) -> None:
        """Record that a cell was given another value or formula, or that its formula covers other cells."""
        self._edited.add(cell)

    def replaced(self, cell: Element) -> None:
        """Record that a cell holds something new, to which no doubt about its old formula applies."""
        self._edited.add(cell)
        self._doubted.discard(cell)

    def finish(self, data: bytes | None = None) -> list[str]:
        """Save the new results. Returns the addresses of the formulas that are left without one."""
        computed = [(sheet, *item) for sheet in self._book.sheets.values() for item in _computed(sheet)]
        if not computed:
            return []
        results = calculate(data or self._book.package.to_bytes())
        for sheet in self._book.sheets.values():
            for position in (at for at, cell in sheet.cells.items() if cell in self._edited):
                self._mark(sheet, position)
        doubted, trusted = [], []
        for sheet, at, formula in computed:
            if sheet.cells[at] in self._doubted:
                doubted.append((sheet, at, formula))
                continue
            if not _same(sheet.value(at), new := results(sheet.name, at)):
                sheet.set_result(at, new)
                self._mark(sheet, at)
            trusted.append((sheet, at, formula))
        self._clear_dependants(doubted)
        # What the engine made of a result that is missing, as IFERROR does, is wrong too.
        self._changed = {}
        for sheet, at, _ in computed:
            if sheet.value(at) is None:
                self._mark(sheet, at)
        self._edited = set()
        self._clear_dependants(trusted)
        missing = [f"{sheet.name}!{Corner(*at)}" for sheet, at, _ in computed if sheet.value(at) is None]
        if missing:
            self._book.calculate_on_opening()
        return missing

    def _clear_dependants(self, formulas: list[tuple[Sheet, Position, str]]) -> None:
        """Take out the result of each of these formulas that reads a marked cell, directly or through the others."""
        while self._changed and formulas:
            left = []
            for sheet, at, formula in formulas:
                if sheet.cells[at] in self._edited or self._reads_marked(sheet, formula):
                    sheet.set_result(at, None)
                    self._mark(sheet, at)
                else:
                    left.append((sheet, at, formula))
            if len(left) == len(formulas):
                return
            # In turns from each end, so that a chain is followed in one pass whichever way it runs.
            formulas = left[::-1]

    def _mark(self, sheet: Sheet, position: Position) -> None:
        insort(self._changed.setdefault(sheet.name.casefold(), {}).setdefault(position[1], []), position[0])

    def _reads_marked(self, sheet: Sheet, formula: str) -> bool:
        found = references(formula)
        return reaches_further(formula) or any(
            self._is_marked(name or sheet.name, area) for name, area in found
        )

    def _is_marked(self, sheet: str, area: Area) -> bool:
        return any(
            column in area.columns and bisect_left(rows, area.rows.start) < bisect_left(rows, area.rows.stop)
            for column, rows in self._changed.get(sheet.casefold(), {}).items()
        )


def _computed(sheet: Sheet) -> Iterator[tuple[Position, str]]:
    """Each cell that a formula fills, with that formula."""
    arrays = sheet.arrays()
    for position, formula in sheet.formulas():
        if area := arrays.get(position):
            filled = ((row, column) for row in area.rows for column in area.columns)
            yield from ((at, formula) for at in filled if at in sheet.cells)
        else:
            yield position, formula


def _same(one: Value, other: Value) -> bool:
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-13, abs_tol=1e-10)
    return one == other
