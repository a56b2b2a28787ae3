"""Distinguishes real total rows from data rows that only have a word such as "total" in their label."""

import re
from collections import Counter

import pandas as pd

from sandbox.analyst.tables import numbers
from sandbox.analyst.tables.plan import Plan, listed, quote
from sandbox.messages import Message

_CHINESE = r"[合小总總共][\s　]*[计計]|[汇彙匯][总總]"
_WESTERN = r"(?i:(?:grand |sub-? ?)?totals?|sum|summe|gesamt)"
_CERTAIN = re.compile(rf"(?:{_CHINESE}|.*小[计計]|(?i:grand total|sub-? ?total))[:：]?")
_AVERAGE = re.compile(r"(?:平均值?|(?i:average))[:：]?")
_EXACT = re.compile(rf"(?:{_CHINESE}|{_WESTERN})[:：]?|{_AVERAGE.pattern}")
TOTAL = re.compile(
    rf"{_EXACT.pattern}|.{{0,20}}(?:{_CHINESE}| {_WESTERN})[:：]?"
    rf"|(?:{_CHINESE}|{_WESTERN})[ ,:：(（].{{0,60}}"
)


_WORD = re.compile(rf"{_CHINESE}|\b{_WESTERN}\b")
_COMPANY = re.compile(r"(?i)\b(ltd|limited|inc|llc|llp|plc|gmbh|corp|co|s\.?a|ag|bv|pty)\b\.?$")
#: The column and the label of each row.
Labels = dict[int, tuple[str, str]]


def is_bare_total(label: str) -> bool:
    """Whether the label is just a word such as "Total" or "小计", rather than a name such as "Total assets"."""
    return bool(_EXACT.fullmatch(label.strip()) or _CERTAIN.fullmatch(label.strip()))


def find_totals(plan: Plan, raw: pd.DataFrame) -> Labels:
    """The total rows to leave out. Adds a warning for totals that are kept, and for possible totals."""
    found: Labels = {}
    for name in raw.columns[:8]:
        words = (v for v in raw[name].dropna().unique() if isinstance(v, str) and v.strip("0123456789.-"))
        labels = [v for v in words if TOTAL.fullmatch(v.strip()) and not _COMPANY.search(v.strip())]
        for index, label in raw[name][raw[name].isin(labels)].items():
            found.setdefault(index, (name, label))
    if not found:
        _warn_of_unlabelled_total(plan, raw)
        return {}
    figures = _figures(raw)
    data = figures.drop(index=list(found))
    if len(data) == 0 or data.isna().all(axis=None):
        return {}
    found = dict(sorted(found.items()))
    proven = _proven(raw, figures, data, {index: label for index, (_, label) in found.items()})
    # The sum of a one-row group cannot confirm a subtotal, so accept labels that end like the confirmed ones.
    endings = {label.strip()[-2:] for label in proven}
    totals = {
        index: place for index, place in found.items() if place[1] in proven or _ends(place[1], endings)
    }
    if _is_statement(raw, data, found, totals):
        labels = list(dict.fromkeys(label for _, label in found.values()))
        plan.warnings.append(
            Message(
                "Rows such as {labels} are totals of other rows. Select rows; do not sum a column.",
                labels=listed(labels),
            )
        )
        return {}
    named = [index for index, (_, label) in totals.items() if not is_bare_total(label)]
    # A single row that is filled in like the data rows may equal their sum by chance.
    if len(totals) == len(named) == 1 and _is_full(raw, data, named[0]):
        doubtful, totals = list(totals.values()), {}
    else:
        unproven = [(index, place) for index, place in found.items() if index not in totals][-50:]
        doubtful = [place for index, place in unproven if _suspect(raw, figures, index, place[1])]
    if doubtful:
        labels = list(dict.fromkeys(label for _, label in doubtful))
        plan.warnings.append(
            Message(
                "Rows where {column} is {labels} may be totals; leave them out of sums.",
                column=quote(doubtful[0][0]),
                labels=listed(labels, 2),
            )
        )
    return totals


def _is_statement(raw: pd.DataFrame, data: pd.DataFrame, found: Labels, totals: Labels) -> bool:
    """Whether the totals are meaningful items, as in a balance sheet, rather than just the sums of a list."""
    named = {index: label for index, (_, label) in found.items() if not _EXACT.fullmatch(label.strip())}
    records = data.dropna(how="all").index
    if not named.keys() & totals.keys() or (max(found) not in named and max(found) > records[-1]):
        return False
    groups = set(raw.loc[records].iloc[:, :8].astype(str).to_numpy().ravel())
    own = {label for label in named.values() if _WORD.sub("", label).strip(" :：,") not in {*groups, ""}}
    if len(own) < 2:
        return bool(own) and records[0] < max(named) < records[-1] and not _is_full(raw, data, max(named))
    return True


def _is_full(raw: pd.DataFrame, data: pd.DataFrame, index: int) -> bool:
    """Whether the row looks like data: it has text besides its label, and fills every column that data rows fill."""
    usual = raw.loc[data.index].notna().mean() > 0.9
    worded = [name for name in data.columns if usual[name] and data[name].isna().all()]
    return len(worded) > 1 and bool(raw.loc[index, usual].notna().all())


def _suspect(raw: pd.DataFrame, figures: pd.DataFrame, index: int, label: str) -> bool:
    """Whether an unconfirmed total is worth a warning.

    It is if its label is just "Total", if it has empty cells, or if it is the last row and has the largest number.
    """
    if not re.search(f"{_CHINESE}|(?i:total)", label):
        return False
    if (
        _EXACT.fullmatch(re.split("[,(（]", label)[0].strip())
        or raw.loc[index, raw.notna().mean() > 0.7].isna().any()
    ):
        return True
    largest = (figures.loc[index] >= figures.max()).any()
    return bool(index == raw.index[-1] and largest and not _is_full(raw, figures.drop(index=index), index))


def _proven(raw: pd.DataFrame, figures: pd.DataFrame, data: pd.DataFrame, labels: dict[int, str]) -> set[str]:
    """The labels that mark totals.

    Most rows with a label must look like totals, since one row may add up by chance.
    """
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


def _warn_of_unlabelled_total(plan: Plan, raw: pd.DataFrame) -> None:
    if len(raw) < 4 or pd.notna(raw.iloc[-1, 0]) or raw.iloc[:-1, 0].isna().any():
        return
    figures = _figures(raw.loc[:, raw.iloc[-1].notna()].iloc[:, :5])
    if _adds_up(figures.iloc[-1], figures.iloc[:-1], raw.index[-1], []):
        plan.warnings.append(
            Message("The last row looks like a total without a label; leave it out of sums.")
        )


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
