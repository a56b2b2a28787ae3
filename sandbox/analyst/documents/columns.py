"""Groups the words on a page into lines of text, and into tables that have no ruled lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple

from sandbox.analyst.documents.document import joined
from sandbox.analyst.tables import numbers
from sandbox.analyst.tables.grid import is_value

_LABELLED = re.compile(r"[^\d:：]{1,24}[:：](?!//)")
_LEADER = re.compile(r"^[.…]+$|\.{4,}$")
# These gaps are measured in multiples of the text's height.
_COLUMN_GAP, _TABLE_GAP, _WRAP_GAP = 0.75, 2.6, 0.5
Span = tuple[float, float]


class Word(NamedTuple):
    """A word, or a phrase of words that are close together, with its bounding box."""

    text: str
    left: float
    right: float
    top: float
    bottom: float


@dataclass
class Block:
    """A line of text or, if it has `columns`, a table."""

    top: float
    rows: list[list[str]]
    columns: list[Span] = field(default_factory=list)


def blocks(words: list[Word], carried: list[Span]) -> Iterator[Block]:
    """A page's lines and tables. `carried` has the columns of a table that may continue from the previous page."""
    # Remove dot leaders, which would otherwise join the cells of a row.
    words = [word._replace(text=text) for word in words if (text := _LEADER.sub("", word.text))]
    for run in _runs(_lines(words)):
        yield from _split_off_text(run, carried)


def _lines(words: list[Word]) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for word in sorted(words, key=lambda word: word.top + word.bottom):
        if lines and (word.top + word.bottom) / 2 < lines[-1][0].bottom:
            lines[-1].append(word)
        else:
            lines.append([word])
    return [_phrases(sorted(line, key=lambda word: word.left)) for line in lines]


def _phrases(line: list[Word]) -> list[Word]:
    top, bottom = min(word.top for word in line), max(word.bottom for word in line)
    groups = [[line[0]]]
    for word in line[1:]:
        last = groups[-1][-1]
        # A currency sign may be aligned to the left of its column, far from its number.
        if word.left - last.right < _COLUMN_GAP * (bottom - top) or last.text in ("$", "€", "£", "¥", "￥"):
            groups[-1].append(word)
        else:
            groups.append([word])
    return [
        Word(joined([w.text for w in group]), group[0].left, group[-1].right, top, bottom) for group in groups
    ]


def _gap(above: list[Word], below: list[Word]) -> float:
    return (below[0].top - above[0].bottom) / max(below[0].bottom - below[0].top, 1e-6)


def _runs(lines: list[list[Word]]) -> Iterator[list[list[Word]]]:
    """Split the lines into runs, at wide vertical gaps and around lines of the form `label: value`."""
    run: list[list[Word]] = []
    for line in lines:
        if run and (_gap(run[-1], line) > _TABLE_GAP or _is_labelled(line) or _is_labelled(run[-1])):
            yield run
            run = []
        run.append(line)
    if run:
        yield run


def _is_labelled(line: list[Word]) -> bool:
    labels = sum(bool(_LABELLED.match(word.text)) for word in line)
    return labels * 2 >= len(line) and not any(numbers.parse(word.text) for word in line[1:])


def _split_off_text(run: list[list[Word]], carried: list[Span]) -> Iterator[Block]:
    """Split a run of lines into tables and the text around them. A heading that spans columns ends a table."""
    while run:
        columns = _columns(run, carried)
        start = next((n for n, line in enumerate(run) if len(line) >= max(2, len(columns) / 2)), len(run))
        end = next((n for n in range(start, len(run)) if _crosses(run[n], columns)), len(run))
        while end > start and len(run[end - 1]) == 1 and not _wraps(run[end - 2], run[end - 1], columns):
            end -= 1
        rows = _rows(run[start:end], columns)
        yield from map(_as_text, run[:start])
        if _is_table(rows, columns is carried):
            yield Block(run[start][0].top, rows, columns)
        else:
            end = max(end, start + 1)
            yield from map(_as_text, run[start:end])
        run = run[end:]


def _as_text(line: list[Word]) -> Block:
    return Block(line[0].top, [[word.text for word in line]])


def _columns(run: list[list[Word]], carried: list[Span]) -> list[Span]:
    """The columns' positions, taken from the lines that have the most cells."""
    most = max(map(len, run))
    fullest = [line for line in run if len(line) == most]
    places = [[_overlapped(word, carried) for word in line] for line in fullest]
    if 1 < most <= len(carried) and all(
        len({*chain(*line)}) == most == sum(map(len, line)) for line in places
    ):
        return carried
    return [(min(w.left for w in words), max(w.right for w in words)) for words in zip(*fullest, strict=True)]


def _overlapped(word: Word, columns: list[Span]) -> list[int]:
    return [index for index, (left, right) in enumerate(columns) if word.left < right and left < word.right]


def _crosses(line: list[Word], columns: list[Span]) -> bool:
    return len(line) == 1 and len(_overlapped(line[0], columns)) > 1


def _wraps(above: list[Word], line: list[Word], columns: list[Span]) -> bool:
    """Whether a line continues the wrapped text of a cell in the line above."""
    worded = not any(is_value(word.text) for word in line)
    inset = len(columns) > 2 or _place(line[0], columns, set()) > 0
    return worded and inset and len(line) < len(above) + (len(above) == 1) and _gap(above, line) < _WRAP_GAP


def _place(word: Word, columns: list[Span], taken: set[int]) -> int:
    """The index of a word's column.

    A number between two columns goes to the left one, as numbers are right-aligned.
    """
    distances = [max(left - word.right, word.left - right) for left, right in columns]
    nearest = distances.index(min(distances))
    left = max(0, sum(right <= word.left for _, right in columns) - 1)
    return left if min(distances) > 0 and left not in taken and left and numbers.parse(word.text) else nearest


def _rows(lines: list[list[Word]], columns: list[Span]) -> list[list[str]]:
    rows: list[list[str]] = []
    gaps = sorted(_gap(above, line) for above, line in pairwise(lines) if len(line) > 1)
    for number, line in enumerate(lines):
        # If all the rows are close together, a line in the first column may be a section heading rather than wrapped
        # text.
        heading = _place(line[0], columns, set()) == 0 and bool(gaps) and gaps[len(gaps) // 2] < _WRAP_GAP
        if not (rows and _wraps(lines[number - 1], line, columns) and not heading):
            rows.append([""] * len(columns))
        taken: set[int] = set()
        for index, word in enumerate(line):
            taken.add(place := index if len(line) == len(columns) else _place(word, columns, taken))
            rows[-1][place] = joined([rows[-1][place], word.text])
    return rows


def _is_table(rows: list[list[str]], continues: bool) -> bool:
    """Whether the rows are a real table, rather than prose that is laid out in columns."""
    if len(rows) < 2 - continues:
        return False
    figured = any(sum(map(is_value, column)) * 2 >= len(rows) for column in list(zip(*rows, strict=True))[1:])
    short = sum(len(cell) for row in rows for cell in row) < 25 * len(rows) * len(rows[0])
    return figured or (len(rows[0]) > 2 and short and (continues or len(rows) > 2))
