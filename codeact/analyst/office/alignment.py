"""Works out which rows and columns of a sheet are the same ones after a change."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise

from codeact.analyst.office.workbook_contents import Row

Sheet = dict[int, Row]


def headers(sheet: Sheet) -> list[int]:
    """The rows that look like a table's header: words or years, at the top or after a gap or a title."""
    found = []
    for number, row in sorted(sheet.items()):
        texts = [cell.value or "" for cell in row.values()]
        worded = all(text.startswith(("'", '"')) or text[:2] in ("19", "20") for text in texts)
        if worded and len(row) > 1 and len(sheet.get(number - 1, ())) < 2:
            found.append(number)
    return found or sorted(sheet)[:1]


def same_columns(old: Sheet, new: Sheet) -> dict[int, int]:
    """Map each remaining column to its new position. If the headings are inconclusive, assume that none moved."""
    used = {column for sheet in (old, new) for row in sheet.values() for column in row}
    was, now = (
        {c: cell.value for n in headers(s)[:1] for c, cell in sorted(s[n].items())} for s in (old, new)
    )
    places = {heading: column for column, heading in now.items()}
    found = {column: places[heading] for column, heading in was.items() if heading in places}
    if len(places) < len(now) or len(set(was.values())) < len(was) or len(found) * 2 < len(was):
        return {column: column for column in used}
    free = used - set(found.values())
    return found | {c: c for c in used - found.keys() if c in free and (c in was) == (c in now)}


def same_rows(old: Mapping[int, Sequence[Hashable]], new: Mapping[int, Sequence[Hashable]]) -> dict[int, int]:
    """Map each remaining row to its new number. Rows are given as their values, and the first is the row's label."""
    return dict(_pairs(old, new, sorted(old), sorted(new), by_label=False))


def _pairs(
    old: Mapping[int, Sequence[Hashable]],
    new: Mapping[int, Sequence[Hashable]],
    was: list[int],
    now: list[int],
    by_label: bool,
) -> list[tuple[int, int]]:
    """Pair the rows that are unique on both sides, then those between them by label, and the rest in order."""
    keys = [[rows[n][:1] if by_label else rows[n] for n in side] for rows, side in ((old, was), (new, now))]
    counts, places = [Counter(side) for side in keys], {key: index for index, key in enumerate(keys[1])}
    anchors = _increasing(
        [(i, places[key]) for i, key in enumerate(keys[0]) if counts[0][key] == counts[1][key] == 1]
    )
    pairs = [(was[i], now[j]) for i, j in anchors]
    for (i, j), (i_end, j_end) in pairwise([(-1, -1), *anchors, (len(was), len(now))]):
        left, right = was[i + 1 : i_end], now[j + 1 : j_end]
        if left and right and not by_label:
            pairs += _pairs(old, new, left, right, by_label=True)
            continue
        while left and right and old[left[-1]] == new[right[-1]]:
            pairs.append((left.pop(), right.pop()))
        pairs += zip(left, right, strict=False)
    return pairs


def _increasing(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The longest subsequence of the pairs in which the second items increase too."""
    ends: list[int] = []
    lengths = []
    for _, second in pairs:
        lengths.append(length := bisect_left(ends, second))
        ends[length : length + 1] = [second]
    run, wanted = [], len(ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            run.append(pair)
            wanted -= 1
    return run[::-1]
