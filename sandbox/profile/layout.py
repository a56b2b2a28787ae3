"""Find the table in a grid of cells: the title above it, its header rows, the notes below it."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from sandbox.profile import dates, numbers
from sandbox.profile.plan import Plan, Unreadable, apply, arguments, quote

_MAX_CELLS = 12_000_000
_LABEL = re.compile(r"[^\d:：]{1,24}[:：](?!//)")
_NOTE = re.compile(
    r"[(（]?([注註*※#]|备注|備註|说明|說明|(数据|资料|資料)?[来來]源|制表|填表|审核|共.{1,9}[条行]"
    r"|(?i:notes?|sources?|generated|exported|printed|end of|page \d|\d+ (rows|records))\b|©)"
)
_UNIT = re.compile(r"单位|單位|[万萬亿億千]元|(?i:\bunits?\b|thousands|millions|billions|'000)")


class Merge(NamedTuple):
    """Merged cells; the ends are exclusive."""

    top: int
    bottom: int
    left: int
    right: int


@dataclass
class Grid:
    """A file's or sheet's cells as text, before the header and the data have been found."""

    rows: list[list[str]]
    merges: list[Merge] = field(default_factory=list)

    @cached_property
    def width(self) -> int:
        """The most non-empty cells in any of the first rows."""
        return max(len(self.filled(row)) for row in range(min(len(self.rows), 200)))

    def filled(self, row: int) -> dict[int, str]:
        """A row's non-empty cells, by column."""
        cells = self.rows[row] if 0 <= row < len(self.rows) else []
        return {index: cell.strip() for index, cell in enumerate(cells) if cell.strip()}

    def measures(self, start: int) -> set[int]:
        """The columns that hold mostly numbers or dates from this row on."""
        votes: dict[int, int] = {}
        for row in range(start, min(start + 20, len(self.rows))):
            for index, cell in self.filled(row).items():
                if not numbers.is_placeholder(cell):
                    votes[index] = votes.get(index, 0) + (1 if _is_value(cell) else -1)
        return {index for index, vote in votes.items() if vote > 0}

    def spans(self, row: int) -> list[Merge]:
        """The merged cells that begin in this row and cover several columns."""
        return [merge for merge in self.merges if merge.top == row and merge.right - merge.left > 1]


@dataclass
class Layout:
    """Where a table lies in a grid: its header begins at row `start`, and its data ends before `end`."""

    start: int
    body: int
    """The first row of data; equal to `start` when there is no header."""
    end: int


def _is_value(cell: str) -> bool:
    return numbers.parse(cell) is not None or dates.is_date(cell)


def _all_labelled(cells: dict[int, str]) -> bool:
    """Whether every cell reads like 制表人：张三."""
    return len(cells) > 1 and all(_LABEL.match(cell) and cell[-1] not in ":：" for cell in cells.values())


def _is_year(cell: str) -> bool:
    return re.fullmatch(r"(19|20)\d\d", cell) is not None


def find_layout(grid: Grid, whole: bool) -> Layout:
    """Locate the header and the data. Notes below are looked for only if the grid is the `whole` file."""
    if max(map(len, grid.rows)) * len(grid.rows) > _MAX_CELLS:
        raise Unreadable("its rows differ too much in length to make a table")
    first = next(row for row in range(len(grid.rows)) if grid.filled(row))
    rows = range(first, min(first + 40, len(grid.rows)))
    start = next((row for row in rows if not _is_preamble(grid, row)), first)
    body = start + 1
    while body - start < 4 and _continues(grid, body - 1):
        body += 1
    if body == start + 1 and _is_data(grid, start):
        # A line of data under a sparse first line: that line was the header after all.
        start, body = (
            (first, first + 1) if len(grid.filled(first)) > 1 and start == first + 1 else (start, start)
        )
    return Layout(start, body, _end(grid, body) if whole else len(grid.rows))


def _is_preamble(grid: Grid, row: int) -> bool:
    cells = grid.filled(row)
    if not cells:
        return True
    below = next((found for r in range(row + 1, row + 5) if (found := grid.filled(r))), {})
    texts = list(cells.values())
    if grid.width == 1:
        return False
    if len(cells) == 1:
        column = min(cells)
        inset = bool(below) and column > min(below) and not _LABEL.match(texts[0])
        grouped = any(span.left == column for span in grid.spans(row))
        return not (inset and (grouped or (len(below) == 2 and any(map(_is_value, below.values())))))
    labels = sum(bool(_LABEL.match(text)) for text in texts)
    commented = labels * 2 >= len(cells) or texts[0].startswith("#")
    if _all_labelled(cells) and not any(map(_is_value, below.values())):
        return True
    if len(cells) >= grid.width:
        return texts[0].endswith((":", "：")) and _is_value(texts[1])
    if commented and not (len(cells) >= grid.width - 1 > 2):
        return True
    if not grid.filled(row + 1) and len(below) > len(cells) and not any(map(_is_value, below.values())):
        return True
    shorter = len(grid.rows[row]) < len(below) and not any(map(_is_value, below.values()))
    return shorter or (len(cells) <= grid.width / 2 and not _continues(grid, row))


def _continues(grid: Grid, row: int) -> bool:
    """Whether the next row belongs to the header too."""
    above, below = grid.filled(row), grid.filled(row + 1)
    if not below or row + 2 >= len(grid.rows):
        return False
    if any(merge.top <= row < merge.bottom - 1 for merge in grid.merges) and grid.spans(row):
        return True
    if any(numbers.parse(cell) and not _is_year(cell) for cell in below.values()):
        return False
    if any(span.left in below and span.left + 1 in below for span in grid.spans(row)):
        return True
    measures = grid.measures(row + 2) | grid.measures(row + 3)
    words = {i for i, cell in below.items() if not (_is_value(cell) or numbers.is_placeholder(cell))}
    years = {
        i for i, cell in below.items() if _is_year(cell) and i not in above and i > min(above, default=0)
    }
    gaps = {i for i in below if i > min(above, default=0) and above.get(i) in (None, above.get(i - 1))}
    if gaps & (words | years) & measures and not (set(below) - words) & measures - years - set(above):
        return bool(words & measures) or len(years) * 2 >= len(measures) - 1
    # A first record whose figures all say 'pending' is not a header.
    record = bool(words - measures) and len({below.get(index) for index in measures}) == 1
    return len(measures) > 1 and measures <= words and below != above and not record


def _is_data(grid: Grid, row: int) -> bool:
    cells, measures = grid.filled(row), grid.measures(row + 1)
    values = [cells[index] for index in sorted(measures) if index in cells]
    if not values or not all(map(_is_value, values)):
        return False
    below = grid.filled(row + 1)
    if any(dates.is_date(cells[i]) != dates.is_date(below[i]) for i in measures if i in cells and i in below):
        return False
    if all(value.isdigit() and len(value) < 9 for value in values):
        steps = {int(b) - int(a) for a, b in pairwise(values)}
        if (
            all(map(_is_year, values))
            or (steps <= {1} and int(values[0]) <= 1)
            or (len(values) > 2 and len(steps) == 1)
        ):
            return False
    later = [grid.filled(r) for r in range(row + 1, row + 200)]
    recurs = any(other.get(i) == cell for i, cell in cells.items() if i not in measures for other in later)
    return recurs or len(values) == len(cells) or any(not value.isdigit() for value in values)


def _end(grid: Grid, body: int) -> int:
    """Where the notes under the table begin."""
    end = len(grid.rows)
    measures = grid.measures(body)
    for row in range(len(grid.rows) - 1, max(body, len(grid.rows) - 60), -1):
        cells = grid.filled(row)
        if not cells:
            end = row
            continue
        column, text = next(iter(cells.items()))
        short = len(grid.rows[row]) < grid.width
        marked = bool(_NOTE.match(text) or _LABEL.match(text))
        figures = not short and any(numbers.parse(cell) for i, cell in cells.items() if i in measures)
        apart = short or bool(_NOTE.match(text)) or not grid.filled(row - 1)
        signed = marked and apart and len(cells) < grid.width and not (figures or _is_total_label(text))
        signed |= bool(measures) and _all_labelled(cells)
        lone = len(cells) == 1 and grid.width > 1 and not _is_value(text)
        if not (lone or signed):
            break
        sentence = text.endswith("。") or (column in measures and len(text) > 8)
        if marked or short or sentence or grid.spans(row):
            end = row
    return end if any(grid.filled(row) for row in range(end, len(grid.rows))) else len(grid.rows)


def _is_total_label(text: str) -> bool:
    return re.match(r"[合小总總共]\s*[计計]|(?i:(grand |sub-?)?total)", text) is not None


def follow_layout(plan: Plan, grid: Grid, layout: Layout) -> None:
    """Set the options that skip to the data and name its columns."""
    depth = layout.body - layout.start
    if plan.kind == "html":
        plan.options["header"] = max(0, layout.body - 1)
    elif skip := layout.start if depth < 2 else layout.body:
        plan.options["skiprows"] = skip
    if layout.end < len(grid.rows):
        plan.drop_last(len(grid.rows) - layout.end)
    if depth == 0:
        plan.warnings.append("The first row looks like data, not a header.")
        if plan.kind != "html":
            plan.options["header"] = None
            plan.rename(".add_prefix('column')")
    elif depth > 1:
        _join_header(plan, grid, layout)
    else:
        _check_header(plan, grid.filled(layout.start))
        _name_covered_columns(plan, grid.spans(layout.start))
    for place, rows in (("Above", range(layout.start)), ("Below", range(layout.end, len(grid.rows)))):
        lines = [" ".join(grid.filled(row).values()) for row in rows if grid.filled(row)]
        for line in [line for line in lines if _UNIT.search(line)][:2]:
            plan.warnings.append(f"{place} the table: {quote(line, 60)}")
        if rest := " ".join(line for line in lines if not _UNIT.search(line) and line[:4] != "sep="):
            plan.notes.append(f"{place} the table: {quote(rest, 60)}")


def _check_header(plan: Plan, cells: dict[int, str]) -> None:
    names = list(cells.values())
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        plan.warnings.append(f"More than one column is headed {quote(twice)}; pandas numbers the later ones.")
    if plan.kind != "csv" and not all(isinstance(name, str) for name in plan.frame().columns):
        plan.rename(".rename(columns=str)")


def _name_covered_columns(plan: Plan, spans: list[Merge]) -> None:
    """A heading that is merged over several columns names each that has values, as a repeated heading would."""
    if not spans:
        return
    frame = plan.frame()
    names = {
        frame.columns[index]: f"{frame.columns[span.left]}.{index - span.left}"
        for span in spans
        for index in range(span.left + 1, min(span.right, frame.shape[1]))
        if frame.columns[index] == f"Unnamed: {index}" and frame.iloc[:, index].notna().any()
    }
    if names := {old: new for old, new in names.items() if new not in frame.columns}:
        plan.rename(f".rename(columns={names!r})")


def _join_header(plan: Plan, grid: Grid, layout: Layout) -> None:
    if plan.kind != "html":
        plan.options["header"] = None
    width = plan.frame().shape[1]
    rows = [grid.filled(row) for row in range(layout.start, layout.body)]
    merges = [merge for merge in grid.merges if layout.start <= merge.top < layout.body]
    for merge in merges:
        cells = rows[merge.top - layout.start]
        cells |= dict.fromkeys(range(merge.left, min(merge.right, width)), cells.get(merge.left, ""))
    names: list[str] = []
    for index in range(width):
        for level, cells in enumerate(rows[:-1]):
            beneath = any(index in lower for lower in rows[level + 1 :])
            same_group = all(upper.get(index) == upper.get(index - 1) for upper in rows[:level])
            if not merges and index not in cells and index - 1 in cells and beneath and same_group:
                cells[index] = cells[index - 1]
        parts = dict.fromkeys(" ".join(cells[index].split()) for cells in rows if cells.get(index))
        name = "_".join(parts) or f"Unnamed: {index}"
        names.append(f"{name}.{index}" if name in names else name)
    if plan.kind == "html":
        plan.rename(f".set_axis({names!r}, axis=1)")
    else:
        plan.options["names"] = _shortest(plan, layout, names)


class _Computed(list[str]):
    """Names that appear in the call as the source that computes them."""

    source = ""

    def __repr__(self) -> str:
        return self.source


def _shortest(plan: Plan, layout: Layout, names: list[str]) -> list[str]:
    """A wide table's names would fill the prompt, so the call reads them from the file when it can."""
    options: dict[str, Any] = {
        name: plan.options[name] for name in ("sep", "encoding", "header") if name in plan.options
    }
    options |= {"skiprows": layout.start, "nrows": layout.body - layout.start, "dtype": str}
    join = ".ffill().ffill(axis=1).apply(lambda c: '_'.join(c.dropna().unique())).tolist()"
    computed = _Computed(names)
    computed.source = f"{plan.reader}{arguments(options)}){join}"
    if len(repr(names)) < len(computed.source):
        return names
    try:
        same = apply([join], plan.load(options)) == names
    except (ValueError, TypeError):
        same = False
    return computed if same else names
