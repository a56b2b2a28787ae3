"""Gives each column the right type, with reader options where possible and with conversion steps otherwise."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype, is_datetime64_any_dtype, is_float_dtype, is_numeric_dtype

from sandbox.analyst.tables import dates, numbers
from sandbox.analyst.tables.plan import Plan, apply, assign, listed, quote
from sandbox.analyst.tables.units import unit_in
from sandbox.messages import Message

MAX_COLUMNS = 500
_MANY_VALUES = 1000
IDENTIFIER = re.compile(r"[号號码碼]$|身份证|电话|手机|邮编|(?i:(?<![a-z])(id|code|zip|phone|tel|sku)$)")
_CALENDAR = re.compile(r"(?i)(month|day|hour|minute|week|月份?|日|小时)$|.*(time|时间戳)")
_WRAPPED = re.compile(r"=\"[^\"]*\"|['`\t]\d+|\d+\t")
_REMARKED = re.compile(r" *-?[0-9]+(?:\.[0-9]+)? *(?:[(\[（【].*[)\]）】]|[*†]+) *")
_PLAIN = re.compile(r" *-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:[eE]-[0-9]+)? *")


@dataclass
class Column:
    """What was learned about one column, and how to convert it."""

    name: str
    expression: str = ""
    """Python code that converts the column. `@` stands for the column."""
    text: bool = False
    """Whether pandas must be stopped from reading it as numbers."""
    spelling: numbers.Spelling | None = None
    date: dates.Dates | None = None
    placeholders: list[str] = field(default_factory=list)
    warning: Message | None = None
    """Its `{columns}` placeholder is filled in later, since columns with the same warning share one sentence."""
    warning_is_conversion: bool = False
    integers: bool = False
    """Whether every row holds a whole number."""

    def warn(self, warning: Message | None, *, is_conversion: bool = False) -> None:
        """Replace the column's warning. With `is_conversion`, it says how loading converts the column."""
        self.warning, self.warning_is_conversion = warning, is_conversion


def fix_columns(plan: Plan, raw: pd.DataFrame) -> None:
    """Add to the plan the options, steps and warnings that give each column its type."""
    columns = [_examine(plan, name, raw[name]) for name in raw.columns[:MAX_COLUMNS]]
    decimal = _decimal([column.spelling for column in columns if column.spelling])
    if plan.kind == "csv":
        _csv_options(plan, columns, decimal)
    _placeholders(plan, columns, raw)
    seen = plan.frame()
    for column in columns:
        if column.spelling:
            _as_number(plan, column, column.spelling, decimal, seen[column.name])
        elif (column.text or column.date) and is_numeric_dtype(seen[column.name]):
            plan.keep_text(column.name)
    _add_steps(plan, columns)
    names: dict[tuple[Message, bool], list[str]] = defaultdict(list)
    for column in columns:
        if column.warning:
            names[column.warning, column.warning_is_conversion].append(column.name)
    for (warning, is_conversion), affected in names.items():
        message = plan.warn_about(affected, warning)
        if is_conversion:
            plan.conversions.append(message)


def _examine(plan: Plan, name: str, series: pd.Series) -> Column:
    column = Column(name)
    try:
        values = series.dropna().unique().tolist()
    except (TypeError, NotImplementedError):
        return column
    if is_datetime64_any_dtype(series) or any(isinstance(item, bool | bytes) for item in values):
        return column
    if not (forms := _forms(values)):
        column.placeholders = [
            item for item in values if isinstance(item, str) and numbers.is_placeholder(item)
        ]
        forms = values = [item for item in values if item not in column.placeholders]
    if not values:
        column.placeholders = []
    elif not (_date(plan, column, values) or _identifier(plan, column, forms) or _number(column, forms)):
        column.warn(_numbers_with_remarks(values) or column.warning)
        _text(column, values)
    column.integers = not column.placeholders and not series.isna().any() and _integers(forms)
    return column


def _forms(values: list[Any]) -> list[str]:
    """For a long column of plain numbers, pick one example of each length and format.

    The examples are enough to decide how to read the column. Returns `[]` for any other column.
    """
    if len(values) < _MANY_VALUES or infer_dtype(values) != "string" or not _plain(values[0]):
        return []
    texts = pd.Series(values, dtype="str")
    if not texts.str.fullmatch(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?").all():
        return []
    forms = texts.str.replace(r"^(-?)0", r"\1z", regex=True).str.replace("[0-9]", "1", regex=True)
    return list(texts[~forms.duplicated()])


def _integers(values: list[Any]) -> bool:
    return all(re.fullmatch(r" *-?[0-9]{1,15} *", str(item)) for item in values)


def _date(plan: Plan, column: Column, values: list[Any]) -> bool:
    column.date = dates.recognise(column.name, values, plan.epoch)
    if column.date:
        column.expression = column.date.expression
        column.warn(column.date.warning, is_conversion=column.date.from_serials)
        if column.placeholders and column.expression:
            column.expression = column.expression.replace("@", f"@.mask(@.isin({column.placeholders!r}))")
    return column.date is not None


def _identifier(plan: Plan, column: Column, values: list[Any]) -> bool:
    texts = [item for item in values if isinstance(item, str)]
    if any(map(_WRAPPED.fullmatch, texts)) and all(_WRAPPED.fullmatch(t) or t.isalnum() for t in texts):
        column.expression = "@.str.strip('=\"\\'`\\t')"
        if len(texts) < len(values):
            column.expression = column.expression.replace("@", "@.astype(str)")
        column.text = True
        return True
    named = bool(IDENTIFIER.search(column.name))
    rounded: list[Any] = (
        [text for text in texts if re.fullmatch(r"\d\.\d+[eE]\+?(1[1-9])", text)] if named else []
    )
    if plan.kind == "excel" or named:
        stored = float if plan.kind == "typed" else int | float
        rounded += [item for item in values if isinstance(item, stored) and 1e15 <= item < 1e20]
    if rounded and (named or all(len(str(item)) == 18 for item in rounded)):
        column.warn(
            Message("{columns} has long identifiers stored as numbers; their last digits may be lost.")
        )
        column.text = True
    elif not _CALENDAR.match(column.name):
        digits = [text for text in map(numbers.normal, texts) if text.isdigit()]
        column.text = any(len(text) >= 16 or (len(text) > 1 and text[0] == "0") for text in digits)
        column.text |= named and any(re.match(r"\+\d|\d{3} \d{3}", text) for text in texts)
        column.text |= named and any(len(text) == 15 for text in digits)
        column.text |= named and plan.kind == "typed" and bool(digits)
        if column.text and any(re.search("[０-９]", text) for text in texts):
            column.expression = "@.str.normalize('NFKC')"
    if column.text:
        column.placeholders = []
    return column.text


def _number(column: Column, values: list[Any]) -> bool:
    spelling, odd = numbers.Spelling(), []
    for index, item in enumerate(values):
        if isinstance(item, int | float) or (spelling.example and not spelling.comma and _plain(item)):
            continue
        if match := numbers.parse(str(item)):
            spelling.add(str(item), match)
        elif str(item).strip().lower().lstrip("+-") not in ("inf", "infinity"):
            odd.append(item)
            if len(odd) > 50 and len(odd) > index / 2:
                return False
    if odd:
        good = len(values) - len(odd)
        if (good >= 9 * len(odd) or (len(odd) == 1 and good >= 2)) and not IDENTIFIER.search(column.name):
            column.warn(
                Message("{columns} is text, not numbers, because of {values}.", values=listed(odd, 2))
            )
    elif not (spelling.point or spelling.comma):
        column.warn(Message("{columns} mixes decimal points and decimal commas, so it is left as text."))
    elif spelling.mixed_currencies():
        currencies = listed(sorted(spelling.currencies))
        column.warn(
            Message(
                "{columns} mixes currencies ({currencies}), so it is left as text.", currencies=currencies
            )
        )
    else:
        column.spelling = spelling
    return column.spelling is not None


def _plain(item: object) -> bool:
    return isinstance(item, str) and _PLAIN.fullmatch(item) is not None


def _numbers_with_remarks(values: list[Any]) -> Message | None:
    """A warning for numbers such as 12 (est.) or 12*, which `errors="coerce"` would silently drop."""
    others = [item for item in values if not isinstance(item, int | float) and not _plain(item)]
    if not others or not all(_REMARKED.fullmatch(str(item)) for item in others):
        return None
    return Message(
        "{columns} has remarks after its numbers; convert it with "
        ".astype(str).str.extract(r'(-?[\\d.]+)')[0].astype(float)."
    )


def _text(column: Column, values: list[Any]) -> None:
    column.text, column.placeholders = True, []
    if not all(isinstance(item, str) for item in values):
        return
    if any(item != item.strip() for item in values):
        column.expression = "@.str.strip()"
    if len(values) <= 50 and not column.warning:
        column.warn(_inconsistent_spelling([item.strip() for item in values]))
    if not column.warning and sum(map(dates.is_date, values[:100])) >= 0.7 * len(values[:100]):
        odd = [item for item in values if not dates.is_date(item)]
        column.warn(Message("{columns} is text, not dates, because of {values}.", values=listed(odd, 2)))


def _inconsistent_spelling(categories: list[str]) -> Message | None:
    """A warning if one category has two spellings, which would be counted separately."""
    seen: dict[str, str] = {}
    for text in categories:
        key = numbers.normal(text).casefold().rstrip(".。").replace(" ", "")
        if (len(key) > 2 or not key.isascii()) and seen.setdefault(key, text) != text:
            return Message(
                "{columns} has both {first} and {second}, which count as different values.",
                first=quote(seen[key]),
                second=quote(text),
            )
    return None


def _decimal(spellings: list[numbers.Spelling]) -> str:
    """The table's decimal mark, or "" if its columns are ambiguous or disagree."""
    point = any(not spelling.comma for spelling in spellings)
    comma = any(not spelling.point for spelling in spellings)
    return "" if point == comma else "." if point else ","


def _mark(plan: Plan, spelling: numbers.Spelling, decimal: str) -> str:
    if spelling.point != spelling.comma:
        return "." if spelling.point else ","
    return decimal or ("," if plan.options.get("sep") == ";" and "," in spelling.separators else ".")


def _csv_options(plan: Plan, columns: list[Column], decimal: str) -> None:
    spellings = [column.spelling for column in columns if column.spelling and column.spelling.separators]
    marks = {_mark(plan, spelling, decimal) for spelling in spellings if spelling.example} or {"."}
    groups = {mark for spelling in spellings if spelling.bare for mark in spelling.separators} - marks
    if len(marks) == 1:
        if marks == {","}:
            plan.options["decimal"] = ","
        if len(groups) == 1 and (group := groups.pop()).isascii():
            plan.options["thousands"] = group
    formats = {c.date.format for c in columns if c.date and c.date.format and not c.placeholders}
    # With `thousands` set, the reader could mistake the dots in a date for thousands separators.
    if len(formats) == 1 and not (plan.positions or plan.steps or "thousands" in plan.options):
        parsed = [c for c in columns if c.date and c.date.format and not c.placeholders]
        if plan.rows is None and "engine" not in plan.options:
            plan.options |= {"parse_dates": [c.name for c in parsed], "date_format": formats.pop()}
            for column in parsed:
                column.expression = ""


def _placeholders(plan: Plan, columns: list[Column], raw: pd.DataFrame) -> None:
    """Make the reader treat placeholders such as '-' as missing, unless a text column contains them too."""
    marks = sorted({mark for column in columns if column.spelling for mark in column.placeholders})
    others = [column.name for column in columns if not column.spelling]
    if marks and plan.kind != "typed" and not raw[others].isin(marks).any(axis=None):
        plan.options["na_values"] = marks
        for column in columns:
            column.placeholders = [] if column.spelling else column.placeholders


def _as_number(plan: Plan, column: Column, spelling: numbers.Spelling, decimal: str, seen: pd.Series) -> None:
    mark = _mark(plan, spelling, decimal)
    if unit := "%" if "%" in spelling.powers else unit_in(" ".join(spelling.currencies)):
        plan.units.setdefault(column.name, unit)
    doubtful = "," in spelling.separators or plan.options.get("sep") == ";"
    # Chinese tables, and amounts in these currencies, use a decimal point.
    doubtful &= mark == "," or not re.search("[一-鿿¥$£]", column.name + "".join(spelling.currencies))
    if spelling.example and spelling.point and spelling.comma and not decimal and doubtful:
        example = quote(spelling.example)
        column.warn(
            Message(
                "{columns} is ambiguous: the mark in {example} is read as a decimal mark.", example=example
            )
            if mark in spelling.separators
            else Message(
                "{columns} is ambiguous: the mark in {example} is read as a thousands separator.",
                example=example,
            )
        )
    elif "%" in spelling.powers:
        column.warn(
            Message("{columns} held percentages; loading makes them fractions (5% is 0.05)."),
            is_conversion=True,
        )
    misread = "." in spelling.separators and mark == "," and plan.options.get("thousands") != "."
    misread |= "," in spelling.separators and mark == "," and plan.options.get("thousands") == ","
    if misread:
        plan.keep_text(column.name)
    if misread or not is_numeric_dtype(seen):
        column.expression = spelling.expression(mark, coerce=bool(column.placeholders))
    elif column.integers and is_float_dtype(seen) and plan.kind != "typed" and plan.rows is None:
        column.expression = "@.astype(int)"


def _add_steps(plan: Plan, columns: list[Column]) -> None:
    """Try each conversion on the real values. Add a step if it works, and a warning if it fails."""
    frame = plan.frame()
    groups = defaultdict(list)
    for column in (column for column in columns if column.expression):
        try:
            apply([assign([column.name], [], column.expression)], frame[[column.name]])
        except (ValueError, TypeError, AttributeError, OverflowError):
            column.warn(
                Message("{columns} looks like dates, but some values are not valid.")
                if column.date
                else Message("{columns} looks like numbers, but some values are not valid.")
            )
        else:
            groups[column.expression].append(column.name)
    plan.steps += [assign(names, list(frame.columns), expression) for expression, names in groups.items()]
