"""Sets the reader options that select a table within its file, and names the table's columns."""

import re
from typing import Any

from sandbox.analyst.tables import numbers
from sandbox.analyst.tables.grid import Grid, Merge, is_year
from sandbox.analyst.tables.layout import Layout
from sandbox.analyst.tables.plan import OUTSIDE, Plan, apply, arguments, quote
from sandbox.analyst.tables.units import unit_in
from sandbox.messages import Message

_UNIT = re.compile(r"单位|單位|[万萬亿億千]元|(?i:\bunits?\b|thousands|millions|billions|'000)")
_QUOTED = 60


def follow_layout(plan: Plan, grid: Grid, layout: Layout) -> None:
    """Set the options that skip to the data and name its columns."""
    depth = layout.body - layout.start
    # For tables side by side, give the names explicitly. pandas would add a number to a heading that both tables
    # have.
    joined = depth > 1 or bool(depth and grid.columns)
    if plan.kind == "html":
        plan.options["header"] = max(0, layout.body - 1)
    elif skip := layout.body if joined else layout.start:
        plan.options["skiprows"] = skip
    if grid.columns:
        plan.options["usecols"] = grid.columns
    if grid.has_more_below:
        # `read_csv` does not count empty lines towards `nrows`.
        rows = [
            row
            for row in grid.rows[layout.body : layout.end]
            if plan.kind != "csv" or len(row) > 1 or any(row)
        ]
        plan.options["nrows"] = len(rows)
    elif layout.end < len(grid.rows):
        plan.drop_last(len(grid.rows) - layout.end)
    if depth == 0:
        plan.warnings.append(Message("The first row looks like data, not a header."))
        if plan.kind != "html":
            plan.options["header"] = None
            plan.rename(".add_prefix('column')")
    elif joined:
        _join_header(plan, grid, layout)
    else:
        _check_header(plan, grid.filled(layout.start))
        _name_covered_columns(plan, grid.spans(layout.start))
    _quote_outside(plan, grid, layout)


def _quote_outside(plan: Plan, grid: Grid, layout: Layout) -> None:
    """Quote the lines above and below the table. If they are too long to quote in full, set them aside too."""
    for above, rows in ((True, range(grid.top, layout.start)), (False, range(layout.end, len(grid.rows)))):
        lines = [" ".join(grid.filled(row).values()) for row in rows if grid.filled(row)]
        # A note below the table may mention any amount, so use it only if it is explicitly about units.
        stated = [line for line in lines if above or re.search("(?i)单位|單位|\\b(units?|in)\\b", line)]
        plan.units[""] = plan.units.get("") or unit_in(" ".join(stated))
        if len(" ".join(lines)) > _QUOTED:
            plan.set_aside += [{OUTSIDE: line} for line in lines]
        for line in [line for line in lines if _UNIT.search(line)][:2]:
            plan.explain(_quotation(line, above))
        if rest := " ".join(line for line in lines if not _UNIT.search(line) and line[:4] != "sep="):
            plan.notes.append(_quotation(rest, above))


def _quotation(text: str, above: bool) -> Message:
    if above:
        return Message("Above the table: {text}", text=quote(text, _QUOTED))
    return Message("Below the table: {text}", text=quote(text, _QUOTED))


def _check_header(plan: Plan, cells: dict[int, str]) -> None:
    names = list(cells.values())
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        plan.warnings.append(
            Message(
                "More than one column is headed {heading}; pandas numbers the later ones.",
                heading=quote(twice),
            )
        )
    if any(numbers.parse(name) and not is_year(name) for name in names):
        plan.warnings.append(Message("The first row has numbers and is read as the header; it may be data."))
    if plan.kind != "csv" and not all(isinstance(name, str) for name in plan.frame().columns):
        plan.rename(".rename(columns=str)")


def _name_covered_columns(plan: Plan, spans: list[Merge]) -> None:
    """Name the non-empty columns under a merged heading as pandas names repeated headings: `Sales.1`, `Sales.2`."""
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
    names = joined_names(grid, layout, plan.frame().shape[1])
    if (
        layout.body - layout.start > 1
        and not grid.merges
        and grid.filled(layout.start).keys() == grid.filled(layout.body - 1).keys()
    ):
        plan.changes.append(
            Message(
                "Loading joins the first rows into one header, as in {example}.", example=quote(names[-1])
            )
        )
    if plan.kind == "html":
        plan.rename(f".set_axis({names!r}, axis=1)")
    else:
        plan.options["names"] = _shortest(plan, layout, names)


def joined_names(grid: Grid, layout: Layout, width: int) -> list[str]:
    """One name for each column, from all the header's rows."""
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
    return names


class _Computed(list[str]):
    """A list of names whose `repr` is the code that computes them, so that the loading call contains that code."""

    source = ""

    def __repr__(self) -> str:
        return self.source


def _shortest(plan: Plan, layout: Layout, names: list[str]) -> list[str]:
    """The names, or code that reads them from the file if that is shorter.

    A wide table's names would fill the prompt.
    """
    options: dict[str, Any] = {
        name: plan.options[name] for name in ("sep", "encoding", "header", "usecols") if name in plan.options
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
