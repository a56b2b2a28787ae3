"""Finds and rewrites the references in a formula, leaving the rest of its text as it is."""

import re
from collections.abc import Callable
from typing import NamedTuple

from openpyxl.utils import column_index_from_string, get_column_letter

LAST_ROW, LAST_COLUMN = 1_048_576, 16_384
_CELL, _COLUMN, _ROW = r"\$?[A-Za-z]{1,3}\$?[0-9]+", r"\$?[A-Za-z]{1,3}", r"\$?[0-9]+"
_SHEET = r"'(?:[^']|'')+'|(?:\[[0-9]+\])?[^\s\"'!(),;:&=<>+*/^%{}\[\]#@-]+"
_TOKEN = re.compile(
    r'"(?:[^"]|"")*"'
    rf"|(?:(?P<sheet>{_SHEET})!)?(?P<area>{_CELL}(?::{_CELL})?|{_COLUMN}:{_COLUMN}|{_ROW}:{_ROW})(?![\w.(\[!])"
    r"|'(?:[^']|'')+'!|\[(?:[^\[\]']|'.|\[(?:[^\[\]']|'.)*\])*\]|#[A-Z/0]+[!?]?"
    r"|[0-9.]+(?:[Ee][-+]?[0-9]+)?(?![\w!])|(?P<word>[\w.\\]+\(?)"
)
_CORNER = re.compile(r"(?:(\$?)([A-Za-z]+))?(?:(\$?)([0-9]+))?")
# These functions read cells whose addresses are not in the formula's text.
_INDIRECT = re.compile(r"(?i)(INDIRECT|OFFSET|.*ANCHORARRAY|GETPIVOTDATA)\(")


class Corner(NamedTuple):
    """One corner of an area. The column is 0 in a reference to whole rows, and the row is 0 for whole columns."""

    row: int
    column: int
    fixed_row: bool = False
    fixed_column: bool = False

    def __str__(self) -> str:
        column = "$" * self.fixed_column + get_column_letter(self.column) if self.column else ""
        return column + ("$" * self.fixed_row + str(self.row) if self.row else "")


class Area(NamedTuple):
    """A cell or a range. Without `is_range`, both corners are the same."""

    first: Corner
    last: Corner
    is_range: bool

    @classmethod
    def parse(cls, text: str) -> "Area":
        corners = []
        for end in text.split(":"):
            if not end or not (found := _CORNER.fullmatch(end)):
                raise ValueError(f"{text!r} is not a cell's address, like 'C5'")
            column = column_index_from_string(found[2]) if found[2] else 0
            corners.append(Corner(int(found[4] or 0), column, bool(found[3]), bool(found[1])))
        return cls(corners[0], corners[-1], len(corners) > 1)

    @property
    def rows(self) -> range:
        return _span(self.first.row, self.last.row, LAST_ROW)

    @property
    def columns(self) -> range:
        return _span(self.first.column, self.last.column, LAST_COLUMN)

    def with_rows(self, top: int, bottom: int) -> "Area":
        first, last = self.first._replace(row=top), self.last._replace(row=bottom)
        return Area(first, last, self.is_range or top != bottom)

    def __str__(self) -> str:
        return f"{self.first}:{self.last}" if self.is_range else str(self.first)


def _span(one: int, other: int, end: int) -> range:
    return range(min(one, other), max(one, other) + 1) if one else range(1, end + 1)


#: Given a reference's sheet ("" for the formula's own) and its area, returns the new area, or None if it is gone.
Change = Callable[[str, Area], Area | None]


def rewrite(formula: str, change: Change) -> str:
    """The formula, with each reference changed."""

    def token(found: re.Match[str]) -> str:
        if not (area := _area(found)) or (new := change(_sheet(found), area)) == area:
            return found[0]
        return found[0].removesuffix(found["area"]) + str(new or "#REF!")

    return _TOKEN.sub(token, formula)


def copied(formula: str, down: int, right: int = 0) -> str:
    """The formula as Excel would adjust it when it is copied `down` and `right` by this many cells."""

    def corner(end: Corner) -> Corner:
        row = end.row if end.fixed_row or not end.row else (end.row + down - 1) % LAST_ROW + 1
        moves = end.column and not end.fixed_column
        return end._replace(
            row=row, column=(end.column + right - 1) % LAST_COLUMN + 1 if moves else end.column
        )

    return rewrite(formula, lambda _, area: Area(corner(area.first), corner(area.last), area.is_range))


def references(formula: str) -> list[tuple[str, Area]]:
    """Each reference in the formula, with its sheet."""
    return [(_sheet(found), area) for found in _TOKEN.finditer(formula) if (area := _area(found))]


def has_indirect_references(formula: str) -> bool:
    """Whether a formula may read cells beyond its `references`, through a name, table, sheet range or INDIRECT."""
    for found in _TOKEN.finditer(formula):
        word = found["word"] or ""
        named = word and not word.endswith("(") and word.upper() not in ("TRUE", "FALSE")
        if (
            named
            or _INDIRECT.fullmatch(word)
            or ":" in _sheet(found)
            or found[0].startswith("[") > bool(found["area"])
        ):
            return True
    return False


def _area(found: re.Match[str]) -> Area | None:
    area = Area.parse(found["area"]) if found["area"] else None
    return area if area and area.last.row <= LAST_ROW and area.last.column <= LAST_COLUMN else None


def _sheet(found: re.Match[str]) -> str:
    name = found["sheet"] or ""
    return name[1:-1].replace("''", "'") if name.startswith("'") else name
