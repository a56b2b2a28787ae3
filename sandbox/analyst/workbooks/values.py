"""Puts Python's and pandas' values into cells, and compares them with what cells hold."""

import datetime
import decimal
import math
import numbers
import re
from typing import Any

import pandas as pd
from openpyxl.utils.datetime import from_excel, to_excel

from sandbox.analyst.tables import numbers as spelled
from sandbox.analyst.workbooks import styles
from sandbox.analyst.workbooks.book import Position, Sheet, Value, WorkbookError
from sandbox.analyst.workbooks.tables import as_text

_MAX_TEXT = 32_767
_DATES = datetime.date | datetime.time | datetime.timedelta


def plain(value: Any) -> Any:
    """Convert a value to a built-in Python type, or to `None` if it is missing."""
    if isinstance(value, pd.Series) and len(value) == 1:
        value = value.iloc[0]
    if not pd.api.types.is_scalar(value):
        raise WorkbookError(f"a cell holds one value, not a {type(value).__name__}")
    if pd.isna(value):
        return None
    if pd.api.types.is_datetime64_dtype(getattr(value, "dtype", None)):
        value = pd.Timestamp(value)
    if isinstance(value, datetime.datetime):
        return datetime.datetime.combine(value.date(), value.time())
    if isinstance(value, _DATES):
        return value
    if pd.api.types.is_bool(value):
        return bool(value)
    if not isinstance(value, numbers.Real | decimal.Decimal):
        return str(value)
    if math.isinf(value):
        raise WorkbookError("a cell cannot hold infinity")
    # Excel keeps only 15 digits of a number, so a longer identifier is stored as text.
    return str(value) if isinstance(value, numbers.Integral) and abs(int(value)) >= 10**15 else float(value)


def write(sheet: Sheet, position: Position, value: Any) -> None:
    """Put a `plain` value in a cell. Text stays text, even if it begins with `=`."""
    cell, book = sheet.cell(position), sheet.book
    style = int(cell.get("s", 0))
    if isinstance(value, str) and len(value) > _MAX_TEXT:
        raise WorkbookError(f"a cell holds at most {_MAX_TEXT:,} characters")
    if isinstance(value, str) and book.styles.shows_date(style) and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        value = datetime.date.fromisoformat(value)
    if isinstance(value, _DATES):
        timed = isinstance(value, datetime.datetime) and value.time() != datetime.time()
        form = (
            styles.DATE_AND_TIME
            if timed
            else styles.DATE
            if isinstance(value, datetime.date)
            else styles.TIME
        )
        if (dated := book.styles.for_date(style, form)) is not None:
            cell.set("s", str(dated))
        value = str(value) if dated is None else to_excel(value, book.epoch)
    sheet.set_constant(position, value)


def read(sheet: Sheet, position: Position) -> Any:
    """A cell's value. A number that is formatted as a date is returned as a date."""
    value = sheet.value(position)
    if (
        type(value) is float
        and value < 2_958_466
        and sheet.book.styles.shows_date(int(sheet.cells[position].get("s", 0)))
    ):
        return from_excel(value, sheet.book.epoch)
    return value


def shown(value: Any) -> str:
    """Format a `plain` value for a message."""
    if isinstance(value, _DATES):
        return str(value).removesuffix(" 00:00:00")
    return repr(value) if isinstance(value, str) else as_text(value) or "empty"


def loads_as(sheet: Sheet, position: Position, value: Any) -> bool:
    """Whether a `plain` value equals the cell's value, before or after loading converts it (1.5万 loads as 15000)."""
    held: Value = sheet.value(position)
    if isinstance(value, _DATES) and isinstance(held, float) and held < 1e7:
        return math.isclose(held, to_excel(value, sheet.book.epoch), abs_tol=1e-5, rel_tol=0)
    text = spelled.normal(as_text(held))
    if isinstance(value, datetime.date):
        return _spells_date(text, value)
    if type(value) is float:
        number = held if isinstance(held, float) else spelled.value(text)
        return number is not None and math.isclose(number, value, rel_tol=1e-13)
    if isinstance(value, str) and isinstance(held, float):
        return value.lstrip("0") == text.lstrip("0") or value == shown(read(sheet, position))
    return text.strip("=\"'`") == spelled.normal(str(value)).strip("=\"'`")


def _spells_date(text: str, day: datetime.date) -> bool:
    parts = {int(part) for part in re.findall(r"\d+", text)}
    has_month = day.month in parts or day.strftime("%b").lower() in text.lower()
    has_day = day.day in parts or (day.day == 1 and len(parts) == 2)
    return text == day.strftime("%Y%m%d") or (
        has_month and has_day and bool({day.year, day.year % 100} & parts)
    )
