"""Compares the rows and columns of a table before and after a change."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from codeact.gate.diff.texts import Excerpt, TextFile
from codeact.messages import Message
from codeact.text import counted

_MAX_BYTES = 64 << 20
_MAX_LINES = 3_000_000
_MAX_LINE = 1 << 20
_NAMES_SHOWN = 12
# Only between commas: in a file separated by semicolons, 1.000 is a thousand.
_DECIMAL = re.compile(r"(?<![^,])-?[0-9]+\.[0-9]+(?![^,])")


@dataclass(frozen=True)
class Shape:
    """A table's header and the number of rows under it, which is a lower bound unless `exact`."""

    columns: Sequence[str]
    rows: int
    exact: bool = True

    def __str__(self) -> str:
        rows = f"{'' if self.exact else 'at least '}{counted(self.rows, 'row')}"
        return f"{rows} × {counted(len(self.columns), 'column')}"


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


def compare(old: Shape | None, new: Shape | None) -> list[str]:
    """Lines that describe how a table's size and columns changed."""
    if not old or not new:
        only = old or new
        return [Message("Table: {only}", only=only)] if only else []
    notes = [Message("Table: {old} → {new}", old=old, new=new)]
    was, now = Counter(old.columns), Counter(new.columns)
    if added := now - was:
        notes.append(Message("Columns added: {added}", added=_names(list(added))))
    if removed := was - now:
        notes.append(Message("Columns removed: {removed}", removed=_names(list(removed))))
    if was == now and old.columns != new.columns:
        notes.append(Message("The columns are in a different order."))
    return notes


def without_respelling(old: Excerpt, new: Excerpt) -> tuple[Excerpt, list[str]]:
    """`new` with changes that are only in trailing zeros undone, and a note that mentions them.

    pandas writes 89.00 back as 89.0, which would bury the rows that really changed.
    """
    kept, spelled = set(old.lines), {_without_zeros(line): line for line in old.lines}
    lines = [line if line in kept else spelled.get(_without_zeros(line), line) for line in new.lines]
    pairs = [(was, now) for was, now in zip(lines, new.lines, strict=True) if was != now]
    if not pairs:
        return new, []
    fields = zip(*(line.split(",") for line in pairs[0]), strict=True)
    example = next(f"{was[-30:]} → {now[-30:]}" for was, now in fields if was != now)
    rows = f"{'at least ' * new.cut}{counted(len(pairs), 'row')}"
    return replace(new, lines=lines), [
        Message("Not shown: trailing zeros change in {rows}, as in {example}.", rows=rows, example=example)
    ]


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
    return ", ".join(name or "(unnamed)" for name in shown) + (
        Message(" and {more:,} more", more=more) if more else ""
    )
