"""Converts a job's `result` to JSON."""

import dataclasses
import datetime
import decimal
import enum
import fractions
import json
import os
import sys
import uuid
from collections import deque
from collections.abc import Mapping, MappingView
from typing import Any

MAX_BYTES = 8_000_000
_MAX_DEPTH = 100


class ResultError(Exception):
    """The job's `result` cannot be written as JSON."""


def encode(result: object) -> str:
    try:
        text = json.dumps(_plain(result, ()), ensure_ascii=False, separators=(",", ":"))
        size = len(text.encode())
    except ValueError as error:
        raise ResultError(f"result cannot be written as JSON: {error}") from None
    if size > MAX_BYTES:
        raise ResultError(f"result is {size:,} bytes of JSON, over the limit of {MAX_BYTES:,}. Write a file.")
    return text


def _plain(value: Any, path: tuple[object, ...]) -> object:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if len(path) > _MAX_DEPTH:
        raise ResultError(f"result is nested more than {_MAX_DEPTH} deep, or holds itself.")
    if (simpler := _from_library(value)) is not value or (simpler := _from_standard(value)) is not value:
        return _plain(simpler, path)
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, Mapping):
        items = {_key(key, path): _plain(item, (*path, key)) for key, item in value.items()}
        if len(items) < len(value):
            raise ResultError(f"{_place(path)} has keys that are the same once they are text.")
        return items
    if isinstance(value, list | tuple | range | deque | MappingView):
        return [_plain(item, (*path, index)) for index, item in enumerate(value)]  # type: ignore[arg-type]
    raise ResultError(
        f"{_place(path)} is of type {type(value).__name__}, which JSON cannot hold. "
        "Convert it to numbers, text, lists and dicts, or write it to a file."
    )


def _from_standard(value: Any) -> object:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, decimal.Decimal | fractions.Fraction):
        return float(value)
    if isinstance(value, os.PathLike | uuid.UUID):
        return str(value)
    if isinstance(value, set | frozenset):
        try:
            return sorted(value)
        except TypeError:
            return sorted(value, key=repr)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value


def _from_library(value: Any) -> object:
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        # Without the cast, `tolist` gives integers for nanosecond times and leaves long floats unconverted.
        wider = {"M": "M8[us]", "m": "m8[us]"} if value.dtype.str.endswith("ns]") else {}
        kind = {"f": "f8", "c": "c16", **wider}.get(value.dtype.kind, value.dtype)
        return value.astype(kind).tolist()
    if not pandas:
        return value
    if value is pandas.NaT or value is pandas.NA:
        return None
    if isinstance(value, pandas.DataFrame):
        return _records(value)
    if isinstance(value, pandas.Series):
        if isinstance(value.index, pandas.RangeIndex) and value.index.name is None:
            return value.tolist()
        return value.to_dict() if value.index.is_unique else _records(value.to_frame(value.name or "value"))
    if isinstance(value, pandas.Index | pandas.api.extensions.ExtensionArray):
        return list(value)
    return str(value) if isinstance(value, pandas.Period | pandas.Interval) else value


def _records(frame: Any) -> list[dict[object, object]]:
    """Convert a DataFrame to one dict per row. The index becomes columns, unless it only numbers the rows."""
    index, columns = frame.index, list(frame.columns)
    if len(set(columns)) < len(columns):
        raise ResultError("result has a data frame in which two columns have the same name. Rename one.")
    rows: list[dict[object, object]] = frame.to_dict("records")
    if index.names == [None] and index.dtype.kind in "iu":
        return rows
    unnamed = ["index"] if index.nlevels == 1 else [f"level_{level}" for level in range(index.nlevels)]
    names = [given if given is not None else other for given, other in zip(index.names, unnamed, strict=True)]
    names = [f"{name} (index)" if name in columns else name for name in names]
    labels = index if index.nlevels > 1 else ((label,) for label in index)
    return [dict(zip(names, label, strict=True)) | row for label, row in zip(labels, rows, strict=False)]


def _key(key: object, path: tuple[object, ...]) -> str:
    if isinstance(key, tuple):
        return ", ".join(filter(None, (_key(part, path) for part in key)))
    plain = _plain(key, (*path, key))
    return plain if isinstance(plain, str) else json.dumps(plain)


def _place(path: tuple[object, ...]) -> str:
    return "result" + "".join(f"[{step!r:.40}]" for step in path)
