"""Recognises dates that are not in ISO format, including Excel's serial numbers."""

import datetime
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sandbox.analyst.tables.numbers import normal
from sandbox.messages import Message

NAMED = re.compile(r"日期|时间|時間|生日|日$|(?i:(?<![a-z])(date|datum|fecha|dob)(?![a-z]))|[a-z]Date|_at$")
_TIME = r"(?P<time>[ T]+\d{1,2}[:时]\d{1,2}(?:[:分]\d{1,2}(?:\.\d+)?)?[分秒]? ?(?:[AaPp][Mm])?)?"
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?")
_YEAR_FIRST = re.compile(
    rf"\d{{4}} ?[-/.年] ?\d{{1,2}} ?[-/.月] ?\d{{1,2}} ?[日号]?{_TIME}|\d{{4}}年\d{{1,2}}月"
)
_YEAR_LAST = re.compile(
    rf"(?:\d{{1,2}}([-/.])\d{{1,2}}\1\d{{4}}|\d{{1,2}}/\d{{1,2}}/\d\d|\d\d([-.])\d\d\2\d\d){_TIME}"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WORDED = re.compile(
    rf"(?:[A-Z][a-z]{{2,8}},? )?(?:\d{{1,2}}(?:st|nd|rd|th)?[-/ ]?{_MONTH}[-/, ]{{0,2}}\d\d(?:\d\d)?"
    rf"|{_MONTH} \d{{1,2}}(?:st|nd|rd|th)?,? \d{{4}}){_TIME}"
)
_SERIAL = re.compile(r"[1-6]\d{4}(?:\.\d+)?")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\.0)?")
_FORMATS = ["%Y年%m月%d日", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y年%m月", "%d-%b-%Y", "%d-%b-%y"]
_FORMATS += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]


@dataclass
class Dates:
    """How to convert a column of dates."""

    expression: str = ""
    """Python code that converts the column `@` to dates. It is empty if the column is left as it is."""
    format: str = ""
    warning: Message | None = None
    """A warning whose `{columns}` placeholder is filled in later."""
    from_serials: bool = False
    """Whether the column holds Excel's serial numbers for dates."""


def is_date(text: str) -> bool:
    text = normal(text)
    return any(pattern.fullmatch(text) for pattern in (_ISO, _YEAR_FIRST, _YEAR_LAST, _WORDED))


def recognise(name: str, values: list[Any], epoch: str) -> Dates | None:
    """How to read a column with these distinct values, or `None` if they are not all dates."""
    named = bool(NAMED.search(name))
    texts, serials = [], []
    for item in values:
        text = normal(str(item))
        if _SERIAL.fullmatch(text):
            serials.append(float(text))
        elif is_date(text) or (named and _COMPACT.fullmatch(text)):
            texts.append(text)
        else:
            return None
    if not texts:
        return _serial(name, serials, epoch) if named else None
    if all(map(_COMPACT.fullmatch, texts)) and not serials:
        return Dates("pd.to_datetime(@.astype(str).str[:8], format='%Y%m%d')")
    spelled = all(isinstance(item, str) and item == normal(item) for item in values)
    stamps = all(isinstance(item, datetime.date) for item in values)
    if stamps or (spelled and not serials and all(map(_ISO.fullmatch, texts))):
        return Dates()
    order, warning = _order([text for text in texts if _YEAR_LAST.fullmatch(text)])
    if order is None:
        return Dates(warning=warning)
    if spelled and not serials and (form := _format(texts, order)):
        return Dates(f"pd.to_datetime(@, format={form!r})", form, warning)
    if order == "%d/%m" and any(map(_YEAR_FIRST.fullmatch, texts)):
        # With dayfirst, pandas would also swap day and month in the dates that begin with a year.
        changes = {r"^(\d\d?)\D(\d\d?)\D(\d{4})": r"\3-\2-\1"}
        return Dates(_mixed(values, changes, "", epoch if serials else ""), warning=warning)
    first = ", dayfirst=True" if order == "%d/%m" else ""
    return Dates(_mixed(values, {}, first, epoch if serials else ""), warning=warning)


def _serial(name: str, serials: list[float], epoch: str) -> Dates | None:
    # A column named 时间 may hold durations, so its range is narrower.
    low, high = (36526, 51000) if re.search("时间|時間|日$", name) and "生" not in name else (10000, 60000)
    if not serials or min(serials) < low or max(serials) > high:
        return None
    expression = f"pd.to_datetime(pd.to_numeric(@), unit='D', origin={epoch!r})"
    rounding = "" if all(serial.is_integer() for serial in serials) else ".dt.round('s')"
    warning = Message("{columns} holds Excel serial numbers; loading makes them dates.")
    return Dates(expression + rounding, warning=warning, from_serials=True)


def _order(texts: list[str]) -> tuple[str | None, Message | None]:
    """The order of day and month, and a warning.

    The order is "" if it does not matter and `None` if it is unclear.
    """
    pairs = [[int(part) for part in re.split(r"\D+", text)[:2]] for text in texts]
    day_first, month_first = any(a > 12 for a, _ in pairs), any(b > 12 for _, b in pairs)
    if not texts:
        return "", None
    if day_first and month_first:
        return None, Message("{columns} mixes day-first and month-first dates, so it is left as text.")
    if day_first and all(re.fullmatch(r"\d\d\D\d\d\D\d\d", text) for text in texts):
        if any(a > 31 for a, _ in pairs):
            return None, Message(
                "{columns} has dates that begin with a two-digit year, like {example!r}; left as text.",
                example=texts[0],
            )
        return "%d/%m", Message(
            "{columns} is ambiguous: {example!r} is read day first, but the year could be first.",
            example=texts[0],
        )
    if day_first or month_first or all(a == b for a, b in pairs):
        return "%d/%m" if day_first else "%m/%d", None
    example = next(text for text, (a, b) in zip(texts, pairs, strict=True) if a != b)
    if re.match(r"\d+\.", example):
        return "%d/%m", Message(
            "{columns} is ambiguous: {example!r} is read day first, but the month could be first.",
            example=example,
        )
    return None, Message(
        "{columns} is ambiguous: {example!r} may be day first or month first; say which you assume.",
        example=example,
    )


def _format(texts: list[str], order: str) -> str:
    days = [f"{order}/{year}".replace("/", mark) for mark in "/-." for year in ("%Y", "%y")]
    for form in (day + clock for day in (days if order else _FORMATS) for clock in _CLOCKS):
        try:
            datetime.datetime.strptime(texts[0], form)
        except ValueError:
            continue
        if pd.to_datetime(pd.Series(texts), format=form, errors="coerce").notna().all():
            return form
    return ""


def _mixed(values: list[Any], changes: dict[str, str], options: str, epoch: str) -> str:
    joined = "\n".join(map(str, values))
    source = "@.astype(str)"
    if normal(joined) != joined.strip():
        source += ".str.normalize('NFKC')"
    if re.search("[年月]", joined):
        changes = changes | {"月$|[日号秒]|分$": "", " ?[年月] ?": "-"}
    if "时" in joined:
        changes = changes | {"[时分]": ":"}
    if changes:
        source += f".replace({changes!r}, regex=True)"
    if not epoch:
        return f"pd.to_datetime({source}, format='mixed'{options})"
    serial = "pd.to_numeric(@.astype(str), errors='coerce').where(lambda n: n < 1e5)"
    dated = f"pd.to_datetime({serial}, unit='D', origin={epoch!r})"
    spelled = f"{source}.mask(lambda s: s.str.fullmatch(r'\\d{{5}}(\\.\\d+)?'))"
    return f"pd.to_datetime({spelled}, format='mixed'{options}).fillna({dated})"
