"""Find the total and subtotal rows that would double a sum."""

import re
from collections import Counter

import pandas as pd

from sandbox.profile import numbers
from sandbox.profile.plan import Plan, listed, quote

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
    """The column and label of each total row. A label that the figures do not bear out gets a warning."""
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
