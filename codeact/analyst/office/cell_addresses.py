"""Works with cell addresses such as B7, on their own and inside formulas."""

import re
from collections.abc import Callable

LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
_CELL, _COLUMN, _ROW = r"\$?[A-Z]{1,3}\$?\d{1,7}", r"\$?[A-Z]{1,3}", r"\$?\d{1,7}"
_REFERENCE = re.compile(
    r""""[^"]*"|(?<![\w.$])(?:(?P<sheet>'[^']{1,64}'|[\w.]{1,31})!)?"""
    rf"(?P<area>{_CELL}(?::{_CELL})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w(])"
)
_CORNER = re.compile(r"(?=[^:])(?:(\$?)([A-Z]+))?(?:(\$?)(\d+))?")
#: Given a reference's sheet ("" for the formula's own), row and column, returns the new row and column.
Move = Callable[[str, int, int], tuple[int, int]]


def column_number(letters: str) -> int:
    """A column's number, starting with 1 for A."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def address(row: int, column: int) -> str:
    return f"{_letters(column)}{row}"


def moved(formula: str, down: int, right: int) -> str:
    """The formula as it is when filled into another cell."""
    return rewritten(formula, lambda sheet, row, column: (row + down, column + right), fixed_too=False)


def rewritten(formula: str, move: Move, fixed_too: bool = True) -> str:
    """The formula with each reference moved. `fixed_too` also moves the parts that are fixed with `$`."""

    def reference(found: re.Match[str]) -> str:
        def cell(old: re.Match[str]) -> str:
            row, column = move(
                (found["sheet"] or "").strip("'"), int(old[4] or 0), column_number(old[2] or "")
            )
            letters = old[2] and old[1] + (old[2] if old[1] and not fixed_too else _letters(column))
            digits = old[4] and old[3] + (old[4] if old[3] and not fixed_too else str(row))
            return (letters or "") + (digits or "")

        area = found["area"] or ""
        return found[0].removesuffix(area) + _CORNER.sub(cell, area)

    return _REFERENCE.sub(reference, formula)


def last_rows(formula: str) -> set[int]:
    """The rows at which the formula's ranges in its own sheet end."""
    areas = (found["area"] or "" for found in _REFERENCE.finditer(formula) if not found["sheet"])
    return {int(end) for area in areas for end in re.findall(r":\D*(\d+)", area)}


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column > 0 else ""
