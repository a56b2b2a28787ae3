"""Decides whether two attempts computed the same result. An answer's text only selects among the printed values."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from codeact.analyst.answers.numbers import Number, numbers_in, signed_numbers, stated_numbers
from codeact.analyst.answers.typed_numbers import TypedValues
from codeact.runtime.cell import Cell, has_omission

_MAX_CHARACTERS, _MAX_VALUES = 50_000, 2000
_WORD = re.compile(r"[^\W\d_][^\W_]*")
# What pandas and NumPy print around a value.
_DECORATION = re.compile(
    r"\bnp\.\w+|\b(?:array|Index|Timestamp|Decimal)\(|\b(?:Name|Length|Freq): [^,\n]*|\bdtype[:=] ?'?[\w\[\]]+"
    r"|\[\d+ rows x \d+ columns\]|\bTrue_|<[^<>\n]{0,200}>"
)
_CUT = re.compile(r"^\s*\.{2,3}(\s|$)", re.MULTILINE)
_ROW_NUMBER = re.compile(r"^\d+ {2,}(?=\S)", re.MULTILINE)
_NOTHING = {"nan", "none", "nat", "empty", "dataframe", "series", "columns", "index"}


class _Figure(NamedTuple):
    sign: int
    number: Number

    def equals(self, other: "_Figure") -> bool:
        """Whether they are equal, or one is the other rounded to a few digits or written as a percentage."""
        if self.sign != other.sign and self.number.value:
            return False
        return _rounds_to(self.number, other.number) or _rounds_to(other.number, self.number)


@dataclass
class _Values:
    figures: list[_Figure] = field(default_factory=list)
    words: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.figures or self.words)

    def within(self, other: "_Values") -> bool:
        return self.words <= other.words and _all_among(self.figures, other.figures)


@dataclass
class Computed:
    """The values that an attempt's cells printed, except those that the model typed into the code.

    `result` holds the values that the answer states or, if it states none, the last output. `rows` has the figures
    that follow each label in the last output, and `cut_table` is the hash of a table that was too long to print.
    """

    printed: _Values = field(default_factory=_Values)
    result: _Values = field(default_factory=_Values)
    rows: dict[str, list[_Figure]] = field(default_factory=dict)
    cut_table: str = ""

    def __bool__(self) -> bool:
        return bool(self.result)

    def agrees_with(self, other: "Computed") -> bool:
        """Whether each computed the other's result, and no label has different figures in the two."""
        if (
            not self
            or not other
            or (self.cut_table and other.cut_table and self.cut_table != other.cut_table)
        ):
            return False
        return (
            self.result.within(other.printed)
            and other.result.within(self.printed)
            and (self.result.within(other.result) or other.result.within(self.result))
            and all(
                _all_among(mine, theirs) or _all_among(theirs, mine)
                for label, mine in self.rows.items()
                if (theirs := other.rows.get(label))
            )
        )


def computed(
    cells: Sequence[Cell], answer: str, question: str, headings: Iterable[str], cut_table: str
) -> Computed:
    """Read an attempt's result from its cells. `headings` are the tables' column names, which are not values."""
    typed = TypedValues()
    outputs = [_untyped(cell, typed.printed_by(cell.code)) for cell in cells]
    if not (outputs := [text for text in outputs if text.strip()]):
        return Computed()
    ignored = _NOTHING | {word for heading in headings for word in _words(heading)}
    printed, last = _values("\n".join(reversed(outputs)), ignored), _values(outputs[-1], ignored)
    is_cut = bool(_CUT.search(outputs[-1])) or has_omission(outputs[-1])
    result = _cited(printed, answer, question) or (last if cut_table or not is_cut else _Values())
    return Computed(printed, result, _rows(outputs[-1], ignored), cut_table if is_cut else "")


def _untyped(cell: Cell, literals: list[str]) -> str:
    text = f"{cell.stdout}\n{cell.value or ''}"[-_MAX_CHARACTERS:] if cell.status == "ok" else ""
    for literal in sorted(filter(None, map(str.strip, literals)), key=len, reverse=True):
        if numbers_in(literal) and not _WORD.search(literal):
            # Formatting may have changed how it is spelled.
            value = numbers_in(literal)[0].value
            literal = next((n.text for n in numbers_in(text[:2000]) if n.may_be(value)), literal)
            text = re.sub(rf"(?<![\d.]){re.escape(literal)}(?!\.?\d)", " ", text, count=1)
        elif _WORD.search(literal):
            edge = r"(?<![A-Za-z])" if literal[0].isalpha() else ""
            text = re.sub(edge + re.escape(literal), " ", text)
    text = _DECORATION.sub(" ", text)
    return _ROW_NUMBER.sub("", text) if len(text.strip().splitlines()) > 1 or "dtype" in cell.text else text


def _values(text: str, ignored: set[str]) -> _Values:
    figures = dict.fromkeys(_Figure(*pair) for pair in signed_numbers(text))
    return _Values(list(figures)[:_MAX_VALUES], set(_words(text)) - ignored)


def _words(text: str) -> list[str]:
    # Without this, the e of 1e-05 would be a word.
    return _WORD.findall(re.sub(r"(?<=\d)e(?=[-+]?\d)", "", unicodedata.normalize("NFKC", text).casefold()))


def _cited(printed: _Values, answer: str, question: str) -> _Values:
    """The printed values that the answer states. Values from the question count only if there are no others."""

    def given_by(text: str) -> _Values:
        numbers, words, plain = stated_numbers(text), set(_words(text)), " ".join(_words(text))
        closest = (
            min(fitting, key=lambda figure: abs(figure.number.value - number.value))
            for number in numbers
            if (fitting := [f for f in printed.figures if _may_state(number, f.number)])
        )
        # Chinese has no spaces between words.
        said = {word for word in printed.words if word in words or (not word.isascii() and word in plain)}
        return _Values(list(dict.fromkeys(closest)), said)

    cited, asked = given_by(answer), given_by(question)
    return _Values([f for f in cited.figures if f not in asked.figures], cited.words - asked.words) or cited


def _may_state(stated: Number, printed: Number) -> bool:
    return stated.may_be(printed.value) or stated.may_be(printed.value * printed.scale)


def _rows(text: str, ignored: set[str]) -> dict[str, list[_Figure]]:
    rows: dict[str, list[_Figure]] = {}
    for found in re.finditer(r"([^\W\d_][^\d\n]*?)((?:[^\w\n]*\d[\d,.]*)+)", text):
        if label := " ".join(word for word in _words(found[1]) if word not in ignored):
            rows.setdefault(label, []).extend(_Figure(*pair) for pair in signed_numbers(found[2]))
    return rows


def _all_among(figures: list[_Figure], others: list[_Figure]) -> bool:
    known = set(others)
    return all(figure in known or any(map(figure.equals, others)) for figure in figures)


def _rounds_to(exact: Number, rounded: Number) -> bool:
    """Whether `rounded` equals `exact` or is a close rounding of it.

    A close rounding has two decimals, or one decimal and three digits. So 6 does not match 5.979, nor 0.1 match 0.14.
    """
    values = {exact.value, exact.value * exact.scale}
    if any(
        abs(value - rounded.value * scale) <= 1e-9 * value for value in values for scale in {1, rounded.scale}
    ):
        return True
    fine = rounded.step <= 0.01 or (rounded.step < 1 and rounded.value >= 10 and rounded.value % 1 > 0)
    return fine and rounded.value > 0 and any(map(rounded.may_be, values))
