"""Builds the record that describes a table: its size, and each column's type, gaps and sample values."""

from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from sandbox.profile.columns import MAX_COLUMNS
from sandbox.profile.plan import Plan

_KINDS = {"i": "int", "u": "int", "f": "float", "b": "bool", "M": "datetime", "m": "timedelta"}
_OBJECTS = {"string": "str", "boolean": "bool", "categorical": "category", "empty": "object"}
_CATEGORIES = 6


def summarise(plan: Plan) -> dict[str, Any]:
    frame = plan.frame()
    whole = plan.rows is None
    if not len(frame):
        plan.warnings.append("The table has a header but no rows.")
    if not whole:
        plan.notes.append(f"Types are from the first {len(frame)} rows.")
    if frame.shape[1] > MAX_COLUMNS:
        plan.notes.append(f"Only the first {MAX_COLUMNS} columns were examined.")
    return {
        "call": plan.source(),
        "rows": len(frame) if whole else plan.rows,
        "estimated": plan.estimated,
        "width": frame.shape[1],
        "columns": describe_columns(frame, whole),
        "warnings": plan.warnings,
        "notes": plan.notes,
    }


def describe_columns(frame: pd.DataFrame, whole: bool) -> list[dict[str, Any]]:
    return [_column(str(name), series, whole) for name, series in frame.iloc[:, :MAX_COLUMNS].items()]


def _column(name: str, series: pd.Series, whole: bool) -> dict[str, Any]:
    values = series.dropna()
    kind = _KINDS.get(series.dtype.kind) or infer_dtype(values)
    kind = "object" if kind.startswith(("mixed", "unknown")) else _OBJECTS.get(kind, kind)
    missing = len(series) - len(values)
    column = {"name": name, "type": kind, "missing": missing if whole or not missing else None}
    if kind in ("str", "category", "object") and len(values):
        distinct = (values.head(20).map(str) if kind == "object" else values).unique()
        few = len(distinct) <= _CATEGORIES and (len(distinct) < len(values) or len(distinct) == 1)
        complete = few and whole and kind != "object"
        samples = [str(value) for value in distinct[: _CATEGORIES if few else 1]]
        if not few and len(samples[0]) > 20 and sum(map(str.isdigit, samples[0])) < 4:
            return column  # The start of a sentence tells nothing of how to use the column.
        column |= {
            "samples": [text if len(text) <= 24 else text[:24] + "…" for text in samples],
            "complete": complete,
        }
    return column
