"""What a report says, whatever its format. Its texts are in the reader's language."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from codeact.language import translate
from codeact.messages import Message
from codeact.store.states import ShownTable
from codeact.text import visible

_MAX_DECIMALS = 6
_BOLD = re.compile(r"(?<![A-Za-z\d)*])\*\*(?=\S)([^*\n]+)(?<=\S)\*\*(?![A-Za-z\d(*])")


class Piece(NamedTuple):
    """A part of an answer. A figure has the number of the `cell` that computed it, or else a `mark`."""

    text: str
    cell: int | None = None
    mark: str = ""


@dataclass
class Section:
    """A question. `cautions` are what a reader must know before they rely on its answer."""

    title: str
    answer: list[Piece] = field(default_factory=list)
    #: Whether the answer is what cells printed, whose columns line up only in a fixed-width font.
    printed: bool = False
    cautions: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    #: Each with the number of its cell.
    tables: list[tuple[int, ShownTable]] = field(default_factory=list)
    charts: list[bytes] = field(default_factory=list)


class Listing(NamedTuple):
    """A cell in the appendix."""

    number: int
    code: str
    output: str


@dataclass
class Report:
    """`inputs` has each input with how it was read, and `loading` the code that read them."""

    title: str
    subtitle: str
    sections: list[Section]
    inputs: list[tuple[str, list[str]]]
    loading: str
    cells: list[Listing]


def pieces(answer: str, figures: dict[str, Piece]) -> Iterator[Piece]:
    """An answer cut at its figures, without Markdown's marks for bold."""
    numbers = "|".join(map(re.escape, sorted(figures, key=len, reverse=True))) or "(?!)"
    parts = re.split(
        rf"(?<![\d.])({numbers})(?![.,]?\d)", _BOLD.sub(r"\1", visible(answer.replace("\r\n", "\n")))
    )
    return (figures[part] if number % 2 else Piece(part) for number, part in enumerate(parts) if part)


def as_text(table: ShownTable) -> list[list[str]]:
    """A table's header and rows as text. The numbers of a column all have as many decimals."""
    decimals: dict[int, int] = {}
    for row in table.rows:
        for index, cell in enumerate(row):
            if isinstance(cell, float):
                needed = len(f"{cell:.{_MAX_DECIMALS}f}".partition(".")[2].rstrip("0"))
                decimals[index] = max(decimals.get(index, 0), needed)

    def shown(index: int, cell: object) -> str:
        # Whole numbers alone may be years or codes, and get no separators.
        if isinstance(cell, int | float) and decimals.get(index):
            return f"{cell:.3g}" if 0 < abs(cell) < 0.001 else f"{cell:,.{decimals[index]}f}"
        return "" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else visible(str(cell))

    body = [[shown(*item) for item in enumerate(row)] for row in table.rows]
    return [[visible(name) for name in table.columns], *body]


def caption(number: int, table: ShownTable) -> str:
    """Where a table comes from, and whether it is whole."""
    if table.count > len(table.rows):
        return translate(
            Message(
                "The first {count:,} of {count2:,} rows, from cell {number}",
                count=len(table.rows),
                count2=table.count,
                number=number,
            )
        )
    return translate(Message("From cell {number}", number=number))


def headings() -> tuple[str, str]:
    """The titles of the two parts after the questions."""
    return translate(Message("How the inputs were read")), translate(Message("Appendix: the code"))
