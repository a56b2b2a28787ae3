"""Compares the rows and columns of a table before and after a change."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from codeact.gate.diff.texts import Excerpt, TextFile
from codeact.gate.formats import Diff, Line
from codeact.messages import Message, joined, plural

_MAX_BYTES = 64 << 20
_MAX_LINES = 3_000_000
_MAX_LINE = 1 << 20
_NAMES_SHOWN = 12
# This matches only between commas, because in a file separated by semicolons 1.000 means one thousand.
_DECIMAL = re.compile(r"(?<![^,])-?[0-9]+\.[0-9]+(?![^,])")


@dataclass(frozen=True)
class Shape:
    """A table's header and the number of rows under it, which is a lower bound unless `exact`."""

    columns: Sequence[str]
    rows: int
    exact: bool = True

    @property
    def size(self) -> Message:
        """As in "3 rows × 2 columns"."""
        columns = plural("{count} column", "{count:,} columns", len(self.columns))
        return Message("{rows} × {columns}", rows=_rows(self.rows, self.exact), columns=columns)


def measure(file: TextFile, name: str) -> Shape:
    """The shape of a delimited file."""
    head = file.text(0, 1 << 16).lstrip("\r\n").partition("\n")[0]
    unquoted = "".join(head.split('"')[::2])
    delimiter = max(",\t;|" if name.endswith(".csv") else "\t,;|", key=unquoted.count)
    reader = csv.reader(islice(_lines(file), _MAX_LINES), delimiter=delimiter)
    records = filter(None, reader)
    columns: list[str] = []
    rows = 0
    try:
        columns = next(records, [])
        for _ in records:
            rows += 1
    except csv.Error:
        return Shape(columns, rows, exact=False)
    return Shape(columns, rows, exact=reader.line_num < _MAX_LINES)


def compare(old: Shape | None, new: Shape | None) -> Diff:
    """Lines that describe how a table's size and columns changed."""
    if not old or not new:
        only = old or new
        return [Message("Table: {size}", size=only.size)] if only else []
    notes: list[str | Line] = [Message("Table: {old} → {new}", old=old.size, new=new.size)]
    was, now = Counter(old.columns), Counter(new.columns)
    if added := now - was:
        notes.append(Line("columns", Message("Columns added: {names}", names=_names(list(added)))))
    if removed := was - now:
        notes.append(Line("columns", Message("Columns removed: {names}", names=_names(list(removed)))))
    if was == now and old.columns != new.columns:
        notes.append(Message("The columns are in a different order."))
    return notes


def ignore_trailing_zeros(old: Excerpt, new: Excerpt) -> tuple[Excerpt, Diff]:
    """Undo the changes in `new` that affect only trailing zeros, and return it with a note about them.

    pandas writes 89.00 back as 89.0, which would bury the rows that really changed.
    """
    kept, spelled = set(old.lines), {_without_zeros(line): line for line in old.lines}
    lines = [line if line in kept else spelled.get(_without_zeros(line), line) for line in new.lines]
    pairs = [(was, now) for was, now in zip(lines, new.lines, strict=True) if was != now]
    if not pairs:
        return new, []
    fields = zip(*(line.split(",") for line in pairs[0]), strict=True)
    example = next(f"{was[-30:]} → {now[-30:]}" for was, now in fields if was != now)
    note = Message(
        "Not shown: trailing zeros change in {rows}, as in {example}.",
        rows=_rows(len(pairs), not new.cut),
        example=example,
    )
    # The critic is not told of this, because a small model objects when 1.50 becomes 1.5.
    return replace(new, lines=lines), [Line("aside", note)]


def _rows(count: int, exact: bool) -> Message:
    if exact:
        return plural("{count} row", "{count:,} rows", count)
    return plural("at least {count} row", "at least {count:,} rows", count)


def _without_zeros(line: str) -> str:
    return _DECIMAL.sub(lambda number: number[0].rstrip("0").removesuffix("."), line)


def _lines(file: TextFile) -> Iterator[str]:
    pending = ""
    for chunk in file.chunks(0, _MAX_BYTES):
        *whole, pending = io.StringIO(pending + chunk, newline="").readlines() or [""]
        yield from whole
        if len(pending) > _MAX_LINE:
            raise csv.Error("line too long")
    if file.size > _MAX_BYTES:
        raise csv.Error("file too large")
    yield pending


def _names(names: list[str]) -> str:
    shown = [" ".join(name[:40].splitlines()) + "…" * (len(name) > 40) for name in names[:_NAMES_SHOWN]]
    more = len(names) - len(shown)
    text = joined((name or Message("(unnamed)") for name in shown), ", ")
    return Message("{names} and {count:,} more", names=text, count=more) if more else text
