"""Decides whether each column of a CSV of jobs holds numbers or text, and reads its cells.

A number that stayed text would give wrong results with no error, since `"45" * 3` is `"454545"`. So a column is
all numbers or all text, and a column that could be either is refused.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import NamedTuple

from codeact.errors import UsageError
from codeact.messages import Message

CellReader = Callable[[str], object]

_CURRENCIES = {
    **dict.fromkeys(("¥", "元", "RMB", "CNY", "人民币"), "¥"),
    **dict.fromkeys(("$", "US$", "USD", "美元"), "$"),
    **dict.fromkeys(("€", "EUR"), "€"),
    **dict.fromkeys(("£", "GBP"), "£"),
    **{sign: sign for sign in ("HK$", "NT$", "R$", "₹", "CHF")},
}
_WRITTEN_WITH_A_POINT = ("¥", "$", "£")
_POWERS = {"‰": -3, "%": -2, "千": 3, "万": 4, "萬": 4, "百万": 6, "千万": 7, "亿": 8, "億": 8, "万亿": 12}
_CURRENCY = "|".join(map(re.escape, _CURRENCIES))
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_CURRENCY}) ?(?P<inner_sign>-?))?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]{0,400}[0-9])?\.?)(?:[eE](?P<exponent>[-+]?[0-9]{1,2}))?"
    rf" ?(?P<power>{'|'.join(_POWERS)})?(?P<after>{_CURRENCY})?(?P<last_sign>-?)"
)
#: The digits of a number, for each decimal mark. The second pattern with a point is India's 12,34,567.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(([,' ]\d{3})+|(,\d\d)+,\d{3}))(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d+)?"),
}
# Identifiers that look like numbers: a leading zero, more digits than a float holds, a phone number or an IP address.
_IDENTIFIER = re.compile(r"0\d+|\d{16,}|\+\d{7,}|\d{1,3}(\.\d{1,3}){3}")
_UNITS = (
    "k|K|M|mn?|bn?|[kmµ]?g|[kcm]m[23²³]?|m[23²³]|m?[lL]|t|lbs?|oz|ft|in|mi|h|hrs?|min|m?s|pcs|[KMGT]B|k?Wh?|°[CF]?"
    "|[公市]?斤|千?克|吨|[千厘毫]?米|公里|平方?米|毫?升|件|个|只|台|箱|人|次|天|小时|分钟|块"
)
#: A number with a unit that is not converted, such as `12.5 kg`, `1.5k` or `$5/h`. It must not pass for plain text.
_WITH_A_UNIT = re.compile(
    rf"[-+]?(?:(?:{_CURRENCY}) ?)?\d[\d.,' ]{{0,30}}(?:{'|'.join(_POWERS)})?"
    rf"(?:(?:{_UNITS})|(?:{_CURRENCY}|{_UNITS})? ?(?:/|每|per ) ?[^\W\d]{{1,12}})"
)
_PART_NUMBER = re.compile(r"\d+E\d+")
#: The formula that makes a spreadsheet keep a cell as text.
_QUOTED = re.compile(r'="([^"]*)"')


class _Number(NamedTuple):
    """A parsed number. `values` maps each decimal mark that could apply to the number's value with that mark."""

    values: dict[str, int | float]
    currency: str | None
    is_share: bool


class _Cell(NamedTuple):
    line: int
    text: str

    def __str__(self) -> str:
        return Message("{text!r} on line {line}", text=self.text[:40], line=self.line)


class ColumnError(UsageError):
    """A column that is neither clearly numbers nor clearly text. `line` is the line of the cell at fault."""

    def __init__(self, column: str, cell: _Cell, problem: Message, advice: Message) -> None:
        subject = Message("{text!r} in the column {column!r}", text=cell.text[:40], column=column)
        super().__init__(
            Message(
                "{cell} {problem}. {advice}. If the column is text, add --text-column {column!r}",
                cell=subject,
                problem=problem,
                advice=advice,
                column=column,
            )
        )
        self.line = cell.line


@dataclass
class _Column:
    """A summary of one column. `first` holds the first cell of each sort, such as text or number."""

    name: str
    first: dict[str, _Cell] = field(default_factory=dict)
    #: For each decimal mark, the first number that can be read only with that mark.
    marks: dict[str, _Cell] = field(default_factory=dict)
    currencies: dict[str, _Cell] = field(default_factory=dict)

    def add(self, cell: _Cell) -> None:
        text = _normal(cell.text)
        if _IDENTIFIER.fullmatch(text) or _QUOTED.fullmatch(text):
            self.first.setdefault("identifier", cell)
        elif not (number := _number(text)):
            self.first.setdefault("with a unit" if _WITH_A_UNIT.fullmatch(text) else "text", cell)
        else:
            self.first.setdefault("number", cell)
            self.first.setdefault("share" if number.is_share else "amount", cell)
            if not text.isdigit():
                self.first.setdefault("quantity", cell)
            if number.currency:
                self.currencies.setdefault(number.currency, cell)
            if len(number.values) == 1:
                self.marks.setdefault(next(iter(number.values)), cell)
            elif number.values["."] != number.values[","]:
                self.first.setdefault("either with a comma" if "," in text else "either with a point", cell)

    @property
    def is_text(self) -> bool:
        """Whole numbers in a column with an identifier are identifiers too, like 10001 next to 02134."""
        if self.first.keys() == {"with a unit"}:
            return False
        return "number" not in self.first or ("identifier" in self.first and "quantity" not in self.first)

    def check(self) -> None:
        """Raise unless all the cells are numbers of one kind."""
        first = self.first
        if odd := first.get("with a unit"):
            problem = Message("has a unit, so it is not a number")
            raise ColumnError(self.name, odd, problem, Message("Move the unit to the column's heading"))
        if odd := first.get("text") or first.get("identifier"):
            problem = Message(
                "is not a number, but {other} is", other=first.get("quantity") or first["number"]
            )
            raise ColumnError(
                self.name, odd, problem, Message("Write a number there, or leave the cell empty")
            )
        shares = [first[sort] for sort in ("amount", "share") if sort in first]
        for what, cells in (
            (Message("decimal mark"), [*self.marks.values()]),
            (Message("currency"), [*self.currencies.values()]),
            (Message("unit"), sorted(shares)),
        ):
            if len(cells) > 1:
                problem = Message("has another {what} than {other}", what=what, other=cells[0])
                raise ColumnError(self.name, cells[1], problem, Message("Write them all in the same way"))

    def decimal_mark(self, in_file: set[str], delimiter: str) -> str:
        """The column's decimal mark. `in_file` holds the marks that the file's columns clearly use."""
        if self.marks:
            return next(iter(self.marks))
        with_comma = self.first.get("either with a comma")
        if not (doubtful := with_comma or self.first.get("either with a point")):
            return "."
        if in_file == {","} and delimiter != ",":
            return ","
        # Files with semicolons usually come from countries where 1.234 means 1234.
        plain = not with_comma and delimiter != ";"
        if "," not in in_file and (in_file or plain or self.currencies.keys() & _WRITTEN_WITH_A_POINT):
            return "."
        number = _number(_normal(doubtful.text))
        assert number
        problem = Message("could be {one} or {other}", one=number.values["."], other=number.values[","])
        advice = Message("Write it with no thousands separator, or with another count of decimals")
        raise ColumnError(self.name, doubtful, problem, advice)


def column_readers(
    rows: Iterable[tuple[int, dict[str, str]]], delimiter: str, as_text: Collection[str]
) -> dict[str, CellReader]:
    """For each column, the function that reads its cells. Each row comes with its line number."""
    columns: dict[str, _Column] = {}
    for line, cells in rows:
        for name, text in cells.items():
            column = columns.setdefault(name, _Column(name))
            if name not in as_text and text.strip():
                column.add(_Cell(line, text.strip()))
    # A column with nothing in it gives None, as an empty cell among numbers does.
    numeric = [c for c in columns.values() if c.name not in as_text and not (c.first and c.is_text)]
    for column in numeric:
        column.check()
    marks = {mark for column in numeric for mark in column.marks}
    readers: dict[str, CellReader] = dict.fromkeys(columns, _read_text)
    return readers | {c.name: partial(_read_number, c.decimal_mark(marks, delimiter)) for c in numeric}


def _read_text(cell: str) -> str:
    return quoted[1] if (quoted := _QUOTED.fullmatch(cell)) else cell


def _read_number(mark: str, cell: str) -> int | float | None:
    number = _number(_normal(cell))
    return number.values[mark] if number else None


def _normal(text: str) -> str:
    """The text with full-width forms and unusual spaces as ordinary ones. A power such as 10² is left alone."""
    plain = (c if c.isdigit() and not c.isdecimal() else unicodedata.normalize("NFKC", c) for c in text)
    return (text if text.isascii() else "".join(plain).replace("−", "-").replace("’", "'")).strip()


def _number(text: str) -> _Number | None:
    bracketed = text.startswith("(") and text.endswith(")")
    found = _NUMBER.fullmatch(text[1:-1] if bracketed else text)
    if not found or _PART_NUMBER.fullmatch(text):
        return None
    signs = "".join(filter(None, found.group("sign", "inner_sign", "last_sign"))) + "-" * bracketed
    power, values = _POWERS.get(found["power"], 0), dict[str, int | float]()
    for mark, pattern in _DIGITS.items():
        if len(signs) < 2 and pattern.fullmatch(found["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(mark, ".")
            exact = Decimal(f"{signs}{digits}e{int(found['exponent'] or 0) + power}")
            whole = exact == int(exact) and not found["exponent"] and (power > 0 or "." not in digits)
            values[mark] = int(exact) if whole else float(exact)
    currency = _CURRENCIES.get(found["before"] or found["after"])
    return _Number(values, currency, power < 0) if values else None
