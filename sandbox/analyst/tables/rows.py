"""Leaves out what is not data (empty rows, repeated headers, totals and subtotals) and fills merged cells."""

import re
from typing import Any

import pandas as pd

from sandbox.analyst.tables import dates, numbers
from sandbox.analyst.tables.columns import IDENTIFIER
from sandbox.analyst.tables.grid import Grid, is_period, is_value
from sandbox.analyst.tables.layout import NOTE, Layout
from sandbox.analyst.tables.plan import Plan, assign, listed, quote
from sandbox.analyst.tables.totals import find_totals
from sandbox.analyst.tables.units import unit_in
from sandbox.messages import Message


def _drop_empty(plan: Plan) -> pd.DataFrame:
    raw = plan.raw()
    empty = raw.isna().all()
    unnamed = [name for name in raw.columns[empty] if name.startswith("Unnamed: ")]
    if unnamed and len(raw):
        plan.steps.append(
            ".dropna(axis=1, how='all')" if len(unnamed) == empty.sum() else f".drop(columns={unnamed!r})"
        )
        raw = raw.drop(columns=unnamed)
    if raw.isna().all(axis=1).any() and (raw.shape[1] > 1 or plan.kind != "csv"):
        plan.steps.append(".dropna(how='all')")
        raw = raw.dropna(how="all")
    return raw


def fix_rows(plan: Plan, grid: Grid, layout: Layout) -> pd.DataFrame:
    """Add the steps that drop and fill rows, and return the raw cells of the rows that remain."""
    raw = _drop_empty(plan)
    headers = _repeated(raw, [list(grid.filled(row).values()) for row in range(grid.top, layout.body)])
    totals = find_totals(plan, raw.drop(index=list(headers)))
    unwanted = headers | totals
    if totals:
        labels = list(dict.fromkeys(label for _, label in totals.values()))
        plan.changes.append(Message("Loading leaves out the total rows ({labels}).", labels=listed(labels)))
        plan.set_aside[:0] = [_record(plan, cells) for cells in raw.loc[sorted(totals)].to_dict("records")]
        last = raw.loc[max(totals)].dropna()
        cells = " | ".join(f"{name}: {cell}" for name, cell in last.items())
        plan.notes.append(Message("The last total row: {cells}", cells=quote(cells, 250)))
    _fill_merged(plan, grid, layout, raw, set(unwanted))
    _drop(plan, raw, unwanted)
    _drop_units(plan, grid, layout)
    raw = plan.raw()
    if not raw.index.equals(pd.RangeIndex(len(raw))):
        plan.steps.append(".reset_index(drop=True)")
        plan.estimated |= plan.rows is not None
    _warn_of_second_table(plan, grid, layout)
    _warn_of_na_code(plan, grid, layout)
    return raw


def _record(plan: Plan, cells: dict[str, Any]) -> dict[str, Any]:
    """A row's non-empty cells, with formatted numbers converted to floats."""
    marks = str.maketrans(".,", ",.") if plan.options.get("sep") == ";" else {}
    record: dict[str, Any] = {}
    for name, cell in cells.items():
        if pd.notna(cell):
            number = numbers.value(cell.translate(marks) if isinstance(cell, str) else str(cell))
            record[name] = str(cell) if number is None else number
    return record


def _drop_units(plan: Plan, grid: Grid, layout: Layout) -> None:
    cells = {i: cell for i, cell in grid.filled(layout.body).items() if not numbers.is_placeholder(cell)}
    cells = cells or grid.filled(layout.body)
    units = all(len(cell) < 9 and not re.search(r"\d", cell) for cell in cells.values())
    units = units and grid.width > len(cells) > 0 and set(cells) <= grid.measures(layout.body + 1)
    if units and 0 in plan.frame().index:
        plan.steps.append(".iloc[1:]")
        names = list(plan.positions or plan.load(plan.options).columns)
        plan.units |= {
            names[i]: unit_in(cell) or f" {cell}"
            for i, cell in cells.items()
            if i < len(names) and not numbers.is_placeholder(cell)
        }
        plan.changes.append(
            Message("Loading leaves out a row of units: {units}.", units=listed(list(cells.values()), 8))
        )


def _repeated(raw: pd.DataFrame, lines: list[list[str]]) -> dict[int, tuple[str, str]]:
    """The rows that repeat a line of the title or the header, as each page of a printed report does."""
    if raw.shape[1] < 2:
        return {}
    name = raw.columns[0]
    suspects = raw[raw[name].isin([name, *(line[0] for line in lines if line)])].head(2000)
    repeats = {
        index: (name, cells[0])
        for index, *cells in suspects.itertuples(name=None)
        if [str(cell).strip() for cell in cells if pd.notna(cell)] in lines
    }
    # Rows are filtered out by their label, so keep a row if a data row has the same label.
    shared = set(suspects[name].drop(index=list(repeats)))
    return {index: place for index, place in repeats.items() if place[1] not in shared}


def _drop(plan: Plan, raw: pd.DataFrame, unwanted: dict[int, tuple[str, str]]) -> None:
    if unwanted and sorted(unwanted) == list(raw.index[-len(unwanted) :]) and _drop_tail(plan, raw, unwanted):
        return
    for name in dict.fromkeys(name for name, _ in unwanted.values()):
        labels = list(dict.fromkeys(label for column, label in unwanted.values() if column == name))
        cells = f"df[{name!r}]"
        pattern = "|".join(sorted({re.escape(label.strip()[-2:]) for label in labels}))
        matches = raw[name].astype(str).str.contains(pattern, na=False)
        if len(labels) > 3 and matches.equals(raw[name].isin(labels)):
            plan.steps.append(f"df = df[~{cells}.astype(str).str.contains({pattern!r}, na=False)]")
        else:
            plan.steps.append(f"df = df[~{cells}.isin({labels!r})]")


def _drop_tail(plan: Plan, raw: pd.DataFrame, unwanted: dict[int, tuple[str, str]]) -> bool:
    """Try to drop the unwanted rows by skipping the end of the file, and return whether that worked.

    This makes a shorter call than a filter does, and lets the reader infer the columns' types.
    """
    if plan.kind == "html" or plan.rows is not None:
        return False
    before = dict(plan.options)
    for _ in range(len(unwanted) + 4):
        plan.drop_last(1)
        if len(plan.frame()) == len(raw) - len(unwanted):
            return True
    plan.options = before
    return False


def _fill_merged(plan: Plan, grid: Grid, layout: Layout, raw: pd.DataFrame, unwanted: set[int]) -> None:
    if not grid.merges and plan.kind != "html":
        _warn_of_gaps(plan, raw.drop(index=list(unwanted)))
        return
    names = list(plan.positions or plan.load(plan.options).columns)
    covered: dict[str, set[int]] = {}
    for merge in grid.merges:
        if layout.body <= merge.top < min(merge.bottom - 1, layout.end) and merge.left in grid.filled(
            merge.top
        ):
            below = range(merge.top + 1 - layout.body, min(merge.bottom, layout.end) - layout.body)
            covered.setdefault(names[merge.left], set()).update(below)
    filled = []
    for name in (name for name in raw.columns if name in covered):
        gaps = sorted(set(raw.index[raw[name].isna()]) - covered[name] - unwanted)
        if _is_amount(name, raw):
            plan.warn_about(
                [name],
                Message(
                    "{columns} has merged cells; their number is repeated in each row, so a sum is too high."
                )
                if plan.kind == "html"
                else Message("{columns} has merged cells; their number is in the first row only."),
            )
        elif plan.kind == "html":
            continue
        elif len(gaps) > 20:
            plan.warn_about(
                [name], Message("{columns} has both merged and empty cells; both are read as missing.")
            )
        elif gaps:
            plan.steps.append(assign([name], [], f"@.ffill().mask(df.index.isin({gaps!r}))"))
        else:
            filled.append(name)
    if filled:
        plan.steps.append(assign(filled, list(raw.columns), "@.ffill()"))


def _is_amount(name: str, raw: pd.DataFrame) -> bool:
    """Whether a column holds amounts. Filling an amount down into its merged cells would count it several times."""
    key = (
        IDENTIFIER.search(name)
        or dates.NAMED.search(name)
        or re.search("(?i)(年|年份|年度|月份?|year|month)$", name)
    )
    cells = raw[name].dropna().head(50)
    return not key and name != raw.columns[0] and any(numbers.parse(str(cell)) for cell in cells)


def _warn_of_gaps(plan: Plan, raw: pd.DataFrame) -> None:
    """Warn if the first column names each group only in its first row, as when merged cells are saved as CSV."""
    if raw.shape[1] < 2 or len(raw) < 3:
        return
    first = raw.iloc[:, 0]
    labels = first.dropna()
    grouped = 1 < len(labels) <= 0.6 * len(first) and labels.is_unique and pd.notna(first.iloc[0])
    if grouped and raw.iloc[:, 1].notna().all() and not numbers.parse(labels.iloc[0]):
        plan.warn_about([first.name], Message("{columns} has gaps like merged cells; if so, use .ffill()."))


def _warn_of_second_table(plan: Plan, grid: Grid, layout: Layout) -> None:
    """Warn about a row that looks like the header of a second table that was not split off."""
    measures, header = grid.measures(layout.body), grid.filled(layout.body - 1)
    titles = [grid.filled(row) for row in range(grid.top, layout.start)]
    for row in range(layout.body + 2, min(layout.end - 1, 5000)):
        cells = grid.filled(row)
        heads = [cells[index] for index in measures & cells.keys()]
        if len(cells) < 2 or not heads or any(is_value(c) and not is_period(c) for c in cells.values()):
            continue
        above = [grid.filled(row - 1), grid.filled(row - 2)]
        if cells == header:
            begins = any(
                len(line) == 1 and line not in titles and not NOTE.match(line[min(line)]) for line in above
            )
        else:
            worded = [cell for cell in heads if not (is_value(cell) or numbers.is_placeholder(cell))]
            begins = len(set(worded)) == len(heads) and (len(heads) > 1 or not all(above))
        if begins:
            plan.warnings.append(
                Message("Another table seems to begin at row {row}; loading reads both as one.", row=row + 1)
            )
            return


def _warn_of_na_code(plan: Plan, grid: Grid, layout: Layout) -> None:
    """Warn about NA among two-letter codes, where it probably means Namibia or North America rather than missing."""
    rows = grid.rows[layout.body : layout.end][:5000]
    for index in sorted({row.index("NA") for row in rows if "NA" in row}):
        codes = {row[index] for row in rows if index < len(row)} - {"", "NA"}
        if codes and all(re.fullmatch("[A-Z]{2}", code) for code in codes):
            name = grid.filled(layout.body - 1).get(index, index)
            plan.warnings.append(
                Message(
                    "The code 'NA' in {column} is read as missing; see keep_default_na.", column=quote(name)
                )
            )
