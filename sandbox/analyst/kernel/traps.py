"""Warns about pandas calls that succeed but probably give a wrong result, such as a filter that matches nothing.

The calls are only observed. Each returns what pandas returns, so a cell gives the same result outside the sandbox.
"""

import difflib
import functools
import math
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from types import FrameType
from typing import Any, NamedTuple

from sandbox.kernel.tracebacks import CELL_FILE
from sandbox.messages import Message, clipped


class _NoMatch(NamedTuple):
    """A warning that a column lacks a value. It replaces the vaguer warning that a filter matched no row."""

    text: str


_Warning = str | _NoMatch
#: A check gets a call's result, followed by the call's arguments. It returns a warning or `None`.
Check = Callable[..., _Warning | None]

_MAX_WARNINGS, _MAX_LENGTH = 3, 400
_MAX_CHECKS_A_PLACE = 5
_MAX_VALUES = 2000
_FIGURE = re.compile(r"\s*[-+(]?\s*[$€£¥￥]?\s*-?\d[\d,. ]*\s*[%万亿元)]?\s*")
_TOTAL_LABEL = re.compile(r"(?i)\b(sub)?total\b|[合小总總共]\s*[计計]")
_NO_ROW = Message("the filter matches no row.")
_TEXT_DTYPE = Message(
    "in pandas 3 a text column's dtype is 'str', so comparing with object misses it. Use "
    "pd.api.types.is_string_dtype(df[column])."
)
_CHAINED = Message(
    "this changed nothing, since df[column] is a copy in pandas 3. Write df[column] = "
    "df[column].fillna(...) with no inplace, or df.loc[rows, column] = value."
)

# The results of the checks, by the call's position in the code: its file, line and bytecode offset.
_found: dict[tuple[str, int, int], list[_Warning | None]] = {}


def take_warnings() -> list[str]:
    """Return and clear the cell's warnings. A call that ran several times is reported only if every check failed."""
    lines: dict[_Warning, int] = {}
    for (_, line, _), found in _found.items():
        if found[0] and all(found):
            lines.setdefault(found[0], line)
    _found.clear()
    if any(isinstance(warning, _NoMatch) for warning in lines):
        lines.pop(_NO_ROW, None)
    messages = [
        Message(
            "Line {line}: {text}", line=line, text=warning.text if isinstance(warning, _NoMatch) else warning
        )
        for warning, line in lines.items()
    ]
    return [clipped(message, _MAX_LENGTH) for message in messages[:_MAX_WARNINGS]]


def watch(pandas: Any) -> None:
    """Add the checks to pandas."""
    series, frame, groups = pandas.Series, pandas.DataFrame, pandas.api.typing.SeriesGroupBy
    checks: list[tuple[Any, str, Check]] = [
        (series, "__eq__", _equal_to_nothing),
        (series, "isin", lambda mask, column, values: _none_of(mask, column, list(values))),
        (series.str, "contains", _contained_in_nothing),
        (series.str, "replace", _pattern_taken_as_text),
        (frame, "__getitem__", _no_rows),
        (type(frame().loc), "__getitem__", _no_rows),
        (frame, "query", _query_without_rows),
        (series, "sum mean max min idxmax idxmin", lambda _, column, *a, **k: _text_or_total(column)),
        (groups, "sum max min", lambda result, *a, **k: _numbers_as_text(result)),
        (frame, "sum max min", lambda _, table, *a, **k: _text_in_table(table)),
        (pandas, "to_numeric", _figures_lost),
        (pandas, "merge", _rows_multiplied),
        (frame, "merge", _rows_multiplied),
        (pandas.StringDtype, "__eq__", lambda _, __, other: _TEXT_DTYPE if _is_object(other) else None),
        # Python creates a warning object before it checks the filters, so this works even if a cell silenced it.
        (pandas.errors.ChainedAssignmentError, "__init__", lambda *_: _CHAINED),
    ]
    for owner, names, check in checks:
        for name in names.split():
            setattr(owner, name, _watched(getattr(owner, name), check, depth=2 if name == "__init__" else 1))


def _watched(original: Callable[..., Any], check: Check, depth: int) -> Callable[..., Any]:
    reads_variables = original.__name__ == "query"

    @functools.wraps(original)
    def watched(*arguments: Any, **options: Any) -> Any:
        # `query` looks up @variables `level` frames up the stack, and this wrapper adds one frame.
        level = {"level": options.get("level", 0) + 1} if reads_variables else {}
        result = original(*arguments, **options | level)
        with suppress(Exception):
            _record(sys._getframe(depth), lambda: check(result, *arguments, **options))
        return result

    return watched


def _record(caller: FrameType, check: Callable[[], _Warning | None]) -> None:
    if CELL_FILE.search(file := caller.f_code.co_filename):
        found = _found.get(place := (file, caller.f_lineno, caller.f_lasti), [])
        if len(found) < _MAX_CHECKS_A_PLACE and all(found):
            _found[place] = [*found, check()]


# Filters


def _equal_to_nothing(mask: Any, column: Any, value: Any) -> _Warning | None:
    import pandas

    if _is_object(value) and any(isinstance(item, pandas.StringDtype) for item in column.head(_MAX_VALUES)):
        return _TEXT_DTYPE
    return _none_of(mask, column, [value])


def _none_of(mask: Any, column: Any, values: list[Any]) -> _Warning | None:
    """Warn if none of the values is in the column.

    This applies only when text is involved, where the usual cause is a misspelling. Finding no equal number is
    normal.
    """
    import pandas

    if column.empty or mask.any() or not values or not all(map(pandas.api.types.is_scalar, values)):
        return None
    if not isinstance(values[0], str) and not _is_text(column):
        return None
    return _NoMatch(
        Message(
            "no value of {column} is {value!r}. {hint}",
            column=_name(column),
            value=values[0],
            hint=_nearest(values[0], column),
        )
    )


def _contained_in_nothing(mask: Any, text: Any, pat: str, *_: Any, **__: Any) -> _Warning | None:
    if mask.empty or mask.any():
        return None
    return _NoMatch(
        Message(
            "no value of {column} contains {pattern!r}. {hint}",
            column=_name(mask),
            pattern=pat,
            hint=_nearest(pat, text[:]),
        )
    )


def _no_rows(result: Any, table: Any, key: Any) -> str | None:
    mask = key[0] if isinstance(key, tuple) else key
    is_mask = getattr(mask, "dtype", None) in ("bool", "boolean")
    return _NO_ROW if is_mask and len(mask) and not mask.any() else None


def _query_without_rows(result: Any, table: Any, expr: str, **_: Any) -> _Warning | None:
    if table.empty or len(result):
        return None
    for spelled, value in re.findall(r"(`[^`]+`|\w+)\s*==\s*['\"](.*?)['\"]", expr):
        name = spelled.strip("`")
        if name in table and (warning := _none_of(table[name] == value, table[name], [value])):
            return warning
    return _NO_ROW


def _nearest(wanted: Any, column: Any) -> str:
    values = column.dropna().drop_duplicates().tolist()
    wanted = _folded(wanted)
    related = (v for v in values if (text := _folded(v)) and (wanted in text or text in wanted))
    spelled = {_folded(value): value for value in [*values[:_MAX_VALUES], *islice(related, _MAX_VALUES)]}
    close = difflib.get_close_matches(wanted, spelled, 3, 0.5) or [text for text in spelled if wanted in text]
    shown = [spelled[text] for text in close[:3]] or values[:6]
    examples = ", ".join(repr(value)[:60] for value in shown)
    return (
        Message("The nearest: {values}.", values=examples)
        if close
        else Message("It holds: {values}.", values=examples)
    )


def _folded(value: Any) -> str:
    return "".join(str(value)[:200].casefold().split())


# Numbers that are text


def _text_or_total(column: Any) -> str | None:
    return _numbers_as_text(column) or _total_among_values(column)


def _text_in_table(table: Any) -> str | None:
    """Check a table of one column. A wider table is usually summed with `numeric_only`, or for only some columns."""
    return _numbers_as_text(table.iloc[:, 0]) if table.shape[1] == 1 else None


def _numbers_as_text(column: Any) -> str | None:
    if not _is_text(column):
        return None
    values = column.dropna().head(100).tolist()
    figures = [value for value in values if isinstance(value, str) and _is_figure(value)]
    if len(figures) * 2 <= len(values):
        return None
    return Message(
        "{column} is text, such as {example!r}, so it was joined or compared as text. Convert it "
        "first: pd.to_numeric(column.str.replace(r'[^\\d.-]', '', regex=True), errors='coerce').",
        column=_name(column),
        example=figures[0][:30],
    )


def _is_figure(text: str) -> bool:
    """Whether the text is a number, or several numbers that `sum` concatenated. Dates do not count."""
    return bool(_FIGURE.match(text)) and not re.search(r"\d[-/:年]\d{1,2}(\D|$)|[^\W\d万亿元]", text)


def _figures_lost(result: Any, column: Any, *_: Any, **__: Any) -> str | None:
    lost = [value for value in column[result.isna() & column.notna()] if _FIGURE.fullmatch(str(value))]
    if not lost:
        return None
    return Message(
        "{count} of the figures in {column} became NaN, such as {example!r}. Remove separators and "
        "signs before converting.",
        count=len(lost),
        column=_name(column),
        example=lost[0],
    )


def _pattern_taken_as_text(result: Any, text: Any, pat: Any, *_: Any, **options: Any) -> str | None:
    if "regex" in options or not isinstance(pat, str) or not re.search(r"\[.+\]|\\\W|\\[dDsSwW]|.\|.", pat):
        return None
    return (
        Message("{pattern!r} was taken as plain text, and replaced nothing. Add regex=True.", pattern=pat)
        if result.equals(text[:])
        else None
    )


# Rows that count twice


def _total_among_values(column: Any) -> str | None:
    """Warn if the largest value looks like a total: the sum of the others, or half of that if there are subtotals."""
    if column.dtype.kind not in "iuf" or len(values := column.dropna()) < 3:
        return None
    at = int(values.argmax())
    largest, label = values.iloc[at].item(), values.index[at]
    rest = values.sum().item() - largest
    named = isinstance(label, str) and _TOTAL_LABEL.search(label)
    # Small whole numbers often add up by chance.
    at_an_end = at in (0, len(values) - 1) and (values != 0).sum() > 3 and largest > 20
    shares = (1, 2) if named or len(values) > 6 else (1,)
    if not (named or at_an_end) or not any(math.isclose(rest, largest * n, rel_tol=1e-6) for n in shares):
        return None
    return Message(
        "{largest} in {column} (row {label}) is the sum of other rows. If it is a total, leave it out.",
        largest=largest,
        column=_name(column),
        label=label,
    )


def _rows_multiplied(
    result: Any, left: Any, right: Any, how: str = "inner", on: Any = None, *_: Any, **options: Any
) -> str | None:
    if how not in ("inner", "left", "outer") or options.get("validate"):
        return None
    shared = on or [name for name in left.columns if name in right.columns]
    ours, theirs = (
        _keys(table, options.get(f"{side}_on") or shared, options.get(f"{side}_index", False))
        for side, table in (("left", left), ("right", right))
    )
    repeated = theirs[theirs.duplicated()]
    if not len(affected := ours[ours.isin(repeated)]):
        return None
    amounts = [name for name in left.select_dtypes("number") if name not in ours.names]
    if not amounts and affected.is_unique:
        return None
    key = affected[0][0] if affected.nlevels == 1 else affected[0]
    return Message(
        "the join repeats rows of the left table ({before} rows gave {after}), because the right "
        "one has {key} more than once. Sums of the left's columns count those twice: use "
        "drop_duplicates or groupby first.",
        before=len(left),
        after=len(result),
        key=key,
    )


def _keys(table: Any, names: Any, from_index: bool) -> Any:
    import pandas

    keys = table.index.to_frame() if from_index else table[names if isinstance(names, list) else [names]]
    return pandas.MultiIndex.from_frame(keys)


def _is_object(value: Any) -> bool:
    return value is object or (isinstance(value, str) and value in ("object", "O"))


def _is_text(column: Any) -> bool:
    return bool(column.dtype.kind == "O" and any(isinstance(item, str) for item in column.dropna().head(100)))


def _name(column: Any) -> str:
    return Message("the column") if column.name is None else repr(column.name)
