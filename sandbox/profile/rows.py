"""Leaves out what is not data (empty rows, repeated headers, totals and subtotals) and fills merged cells."""

import re
from collections import Counter

import pandas as pd

from sandbox.profile import dates, numbers
from sandbox.profile.columns import IDENTIFIER
from sandbox.profile.layout import Grid, Layout
from sandbox.profile.plan import Plan, assign, listed, quote

_CHINESE = r"[合小总總共][\s　]*[计計]|[汇彙匯][总總]"
_WESTERN = r"(?i:(?:grand |sub-? ?)?totals?|sum|summe|gesamt)"
_CERTAIN = re.compile(rf"(?:{_CHINESE}|.*小[计計]|(?i:grand total|sub-? ?total))[:：]?")
_AVERAGE = re.compile(r"(?:平均值?|(?i:average))[:：]?")
_EXACT = re.compile(rf"(?:{_CHINESE}|{_WESTERN})[:：]?|{_AVERAGE.pattern}")
TOTAL = re.compile(
    rf"{_EXACT.pattern}|.{{0,20}}(?:{_CHINESE}| {_WESTERN})[:：]?"
    rf"|(?:{_CHINESE}|{_WESTERN})[ ,:：(（].{{0,30}}"
)


def find_totals(plan: Plan, raw: pd.DataFrame) -> dict[int, tuple[str, str]]:
    """The column and label of each total row. A label that the numbers do not confirm gets a warning."""
    found: dict[int, tuple[str, str]] = {}
    for name in raw.columns[:8]:
        labels = [v for v in raw[name].dropna().unique() if isinstance(v, str) and TOTAL.fullmatch(v.strip())]
        for index, label in raw[name][raw[name].isin(labels)].items():
            found.setdefault(index, (name, label))
    if not found:
        _warn_of_bare_total(plan, raw)
        return {}
    figures = _figures(raw)
    data = figures.drop(index=list(found))
    if len(data) == 0 or data.isna().all(axis=None):
        return {}
    proven = _proven(raw, figures, data, {index: label for index, (_, label) in sorted(found.items())})
    # A group of one row proves nothing by itself, but its label ends like those of the proven ones.
    endings = {label.strip()[-2:] for label in proven}
    totals = {
        index: place for index, place in found.items() if place[1] in proven or _ends(place[1], endings)
    }
    doubtful = [place for index, place in found.items() if index not in totals]
    doubtful = [(name, label) for name, label in doubtful if re.search(f"{_CHINESE}|(?i:total)", label)]
    if doubtful:
        labels = list(dict.fromkeys(label for _, label in doubtful))
        plan.warnings.append(
            f"Rows where {quote(doubtful[0][0])} is {listed(labels, 2)} may be totals; "
            "leave them out of sums."
        )
    return totals


def _proven(raw: pd.DataFrame, figures: pd.DataFrame, data: pd.DataFrame, labels: dict[int, str]) -> set[str]:
    """The labels that mark totals. Most of a label's rows must show it, as one may add up by chance."""
    votes: Counter[str] = Counter()
    rows = list(labels)
    for index in rows[:200] + rows[200:][-1:]:
        label, last = labels[index].strip(), index > data.index[-1]
        if _AVERAGE.fullmatch(label):
            shown = last and any(vote > 0 for vote in votes.values())
        else:
            summary = last and raw.loc[index].isna().any() and _EXACT.fullmatch(label)
            shown = summary or _CERTAIN.fullmatch(label) or _adds_up(figures.loc[index], data, index, rows)
        votes[labels[index]] += 1 if shown else -1
    return {label for label, vote in votes.items() if vote > 0}


def _warn_of_bare_total(plan: Plan, raw: pd.DataFrame) -> None:
    if len(raw) < 4 or pd.notna(raw.iloc[-1, 0]) or raw.iloc[:-1, 0].isna().any():
        return
    figures = _figures(raw.loc[:, raw.iloc[-1].notna()].iloc[:, :5])
    if _adds_up(figures.iloc[-1], figures.iloc[:-1], raw.index[-1], []):
        plan.warnings.append("The last row looks like a total without a label; leave it out of sums.")


def _figures(raw: pd.DataFrame) -> pd.DataFrame:
    return raw.iloc[:, :30].map(lambda cell: numbers.value(str(cell))).astype(float)


def _ends(label: str, endings: set[str]) -> bool:
    return label.strip()[-2:] in endings and re.search(f"(?:{_CHINESE})$", label.strip()) is not None


def _adds_up(total: pd.Series, data: pd.DataFrame, index: int, others: list[int]) -> bool:
    before = max((other for other in others if other < index), default=-1)
    after = min((other for other in others if other > index), default=data.index[-1])
    for block in (data, data.loc[before:index], data.loc[index:after]):
        close = (block.sum() - total).abs() <= total.abs() * 0.001
        if (close & (total != 0) & ((block.fillna(0) != 0).sum() > 1)).any():
            return True
    return False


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
    headers = _repeated_headers(raw, list(grid.filled(layout.body - 1).values()))
    totals = find_totals(plan, raw.drop(index=list(headers)))
    unwanted = headers | totals
    if totals:
        labels = list(dict.fromkeys(label for _, label in totals.values()))
        plan.changes.append(f"Loading leaves out the total rows ({listed(labels)}).")
        last = raw.loc[max(totals)].dropna()
        plan.notes.append(
            f"The last total row: {quote(' | '.join(f'{k}: {v}' for k, v in last.items()), 250)}"
        )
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


def _drop_units(plan: Plan, grid: Grid, layout: Layout) -> None:
    cells = {i: cell for i, cell in grid.filled(layout.body).items() if not numbers.is_placeholder(cell)}
    units = all(len(cell) < 9 and not re.search(r"\d", cell) for cell in cells.values())
    units = units and grid.width > len(cells) > 0 and set(cells) <= grid.measures(layout.body + 1)
    if units and 0 in plan.frame().index:
        plan.steps.append(".iloc[1:]")
        plan.changes.append(f"Loading leaves out a row of units: {listed(list(cells.values()), 8)}.")


def _repeated_headers(raw: pd.DataFrame, header: list[str]) -> dict[int, tuple[str, str]]:
    if raw.shape[1] < 2 or not header:
        return {}
    name = raw.columns[0]
    suspects = raw[raw[name].isin([header[0], name])].head(2000)
    return {
        index: (name, cells[0])
        for index, *cells in suspects.itertuples(name=None)
        if [str(cell).strip() for cell in cells if pd.notna(cell)] == header
    }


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
    """Skipping the last rows is shorter than a filter, and lets the reader find the types."""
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
    if plan.kind == "csv":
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
            effect = (
                "repeated in each row, so a sum is too high"
                if plan.kind == "html"
                else "in the first row only"
            )
            plan.warnings.append(f"{quote(name)} has merged cells; their number is {effect}.")
        elif plan.kind == "html":
            continue
        elif len(gaps) > 20:
            plan.warnings.append(f"{quote(name)} has both merged and empty cells; both are read as missing.")
        elif gaps:
            plan.steps.append(assign([name], [], f"@.ffill().mask(df.index.isin({gaps!r}))"))
        else:
            filled.append(name)
    if filled:
        plan.steps.append(assign(filled, list(raw.columns), "@.ffill()"))


def _is_amount(name: str, raw: pd.DataFrame) -> bool:
    """Whether a column holds amounts. Filling one down would count it once for each row."""
    key = (
        IDENTIFIER.search(name)
        or dates.NAMED.search(name)
        or re.search("(?i)(年|年份|年度|月份?|year|month)$", name)
    )
    cells = raw[name].dropna().head(50)
    return not key and name != raw.columns[0] and any(numbers.parse(str(cell)) for cell in cells)


def _warn_of_gaps(plan: Plan, raw: pd.DataFrame) -> None:
    """A sheet with merged cells that was saved as CSV names each group in its first row only."""
    if raw.shape[1] < 2 or len(raw) < 3:
        return
    first = raw.iloc[:, 0]
    labels = first.dropna()
    grouped = 1 < len(labels) <= 0.6 * len(first) and labels.is_unique and pd.notna(first.iloc[0])
    if grouped and raw.iloc[:, 1].notna().all() and not numbers.parse(labels.iloc[0]):
        plan.warnings.append(f"{quote(first.name)} has gaps like merged cells; if so, use .ffill().")


def _warn_of_second_table(plan: Plan, grid: Grid, layout: Layout) -> None:
    measures, header = grid.measures(layout.body), grid.filled(layout.body - 1)
    for row in range(layout.body + 2, min(layout.end - 1, 5000)):
        if any(grid.rows[row - 1]) and any(grid.rows[row - 2]):
            continue
        cells = grid.filled(row)
        words = not any(numbers.parse(cell) or dates.is_date(cell) for cell in cells.values())
        if len(cells) > 1 and words and measures & set(cells) and cells != header:
            plan.warnings.append(f"Another table seems to begin at row {row + 1}; loading reads both as one.")
            return


def _warn_of_na_code(plan: Plan, grid: Grid, layout: Layout) -> None:
    """Among codes of two letters, NA is more likely Namibia or North America than a gap."""
    rows = grid.rows[layout.body : layout.end][:5000]
    for index in sorted({row.index("NA") for row in rows if "NA" in row}):
        codes = {row[index] for row in rows if index < len(row)} - {"", "NA"}
        if codes and all(re.fullmatch("[A-Z]{2}", code) for code in codes):
            name = grid.filled(layout.body - 1).get(index, index)
            plan.warnings.append(f"The code 'NA' in {quote(name)} is read as missing; see keep_default_na.")
