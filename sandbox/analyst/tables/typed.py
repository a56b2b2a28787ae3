"""Plans how to read the formats that store their own structure: Parquet, JSON and JSON Lines."""

import io
import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from sandbox.analyst.tables.columns import fix_columns
from sandbox.analyst.tables.encoding import Text
from sandbox.analyst.tables.plan import SAMPLE_BYTES, NoTable, Plan, Tables, Unreadable, listed
from sandbox.messages import Message

_MAX_CELLS = 500_000


def typed_plan(reader: str, frame: pd.DataFrame, rows: int | None = None, **fields: Any) -> Plan:
    """The plan for a reader that returns `frame`. If `frame` is only a sample, `rows` is the full number of rows."""
    plan = Plan("typed", reader, lambda _: frame, rows=rows if rows and rows > len(frame) else None, **fields)
    if any(frame.index.names):
        plan.steps.append(".reset_index()")
    if not all(isinstance(name, str) for name in frame.columns):
        plan.steps.append(".rename(columns=str)")
    if plan.frame().columns.is_unique and frame.columns.nlevels == 1:
        fix_columns(plan, plan.raw())
    return plan


def parquet_bytes(path: str) -> int:
    """Roughly how much memory the table needs. The size of the compressed file is a poor guide to that."""
    import pyarrow.parquet as pq

    meta = pq.read_metadata(path)
    packed = sum(meta.row_group(group).total_byte_size for group in range(meta.num_row_groups))
    return int(max(packed, meta.num_rows * meta.num_columns * 4))


def plan_parquet(path: str) -> Plan:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        rows = file.metadata.num_rows
        fitting = rows * 4 * SAMPLE_BYTES // max(1, parquet_bytes(path))
        size = max(10, min(fitting, _MAX_CELLS // max(1, file.metadata.num_columns)))
        part = file.read() if rows <= size else next(file.iter_batches(size))
        return typed_plan(f"pd.read_parquet({path!r}", part.to_pandas(), rows)


def json_tables(path: str, text: Text, lines: bool) -> Tables:
    content = text.text.removeprefix("\ufeff")
    try:
        data = None if lines else json.loads(content)
    except json.JSONDecodeError as error:
        lines = error.msg == "Extra data"
        if not lines and text.lines is not None:
            raise NoTable(
                Message("a JSON document too large to examine; DuckDB's read_json can query it")
            ) from None
        if not lines:
            raise Unreadable(Message("it is not valid JSON: {error}", error=error)) from None
    if lines:
        yield None, partial(_plan_lines, path, text, content)
    elif _is_records(data):
        yield None, partial(_plan_records, path, text, data, ())
    elif isinstance(data, dict) and {"columns", "data"} <= set(data) <= {"columns", "data", "index"}:
        yield None, partial(_plan_flat, path, text, content, {"orient": "split"})
    elif found := list(_nested(data, ())):
        for keys, records in found:
            yield (
                ".".join(keys) if len(found) > 1 else None,
                partial(_plan_records, path, text, records, keys),
            )
    elif _is_columns(data):
        yield None, partial(_plan_flat, path, text, content, {})
    elif not data:
        raise Unreadable(Message("the JSON document is empty"))
    else:
        raise NoTable(
            Message("JSON with the keys {keys}", keys=listed(list(data), 8))
            if isinstance(data, dict)
            else Message("a JSON value")
        )


def _is_records(data: object) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(item, dict) for item in data)


def _is_columns(data: object) -> bool:
    parts = list(data.values()) if isinstance(data, dict) else data if isinstance(data, list) else []
    if not parts or not all(isinstance(part, dict | list) and part for part in parts):
        return False
    return len({frozenset(part) if isinstance(part, dict) else len(part) for part in parts}) == 1


def _nested(data: object, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if _is_records(data):
        yield keys, data
    elif isinstance(data, dict) and len(keys) < 3:
        for key, item in data.items():
            yield from _nested(item, (*keys, key))


def _is_flat(records: list[dict[str, Any]]) -> bool:
    """Whether `read_json` can read the records. It does not flatten nested objects, and it rejects huge integers."""
    if len({key for record in records for key in record}) * len(records) > 20 * _MAX_CELLS:
        raise NoTable(Message("JSON records with too many different keys to make a table"))
    values = (item for record in records for item in record.values())
    return not any(
        isinstance(item, dict) or (isinstance(item, int) and abs(item) >= 2**63) for item in values
    )


def _plan_records(path: str, text: Text, records: Any, keys: tuple[str, ...]) -> Plan:
    if _is_flat(records) and not keys:
        return _plan_flat(path, text, text.text.removeprefix("\ufeff"), {})
    inside = "".join(f"[{key!r}]" for key in keys)
    reader = f"pd.json_normalize(json.load(open({path!r}, encoding={text.encoding!r})){inside}"
    return typed_plan(reader, pd.json_normalize(records), imports=["json"])


def _plan_lines(path: str, text: Text, content: str) -> Plan:
    records = []
    for number, line in enumerate(io.StringIO(content, newline=None), 1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise Unreadable(
                Message("line {line} is not valid JSON: {error}", line=number, error=error.msg)
            ) from None
    if not _is_records(records):
        raise NoTable(Message("JSON Lines whose values are not objects"))
    if _is_flat(records) and "\r" not in content.replace("\r\n", ""):
        return _plan_flat(path, text, content, {"lines": True})
    each = f"json.loads(line) for line in open({path!r}, encoding={text.encoding!r}) if line.strip()"
    frame = pd.json_normalize(records)
    return typed_plan(
        f"pd.json_normalize([{each}]", frame, text.lines, imports=["json"], estimated=text.estimated
    )


def _plan_flat(path: str, text: Text, content: str, options: dict[str, Any]) -> Plan:
    read = partial(pd.read_json, **options)
    frame = read(io.StringIO(content, newline=None))
    # By default, read_json converts '007' to a number and guesses the order of day and month.
    for careful in ({"dtype": False}, {"convert_dates": False}):
        read = partial(read, **careful)
        faithful = read(io.StringIO(content, newline=None))
        if not faithful.equals(frame) and not _epoch_dates(faithful, frame):
            options, frame = options | careful, faithful
    if text.encoding != "utf-8":
        options["encoding"] = text.encoding
    return typed_plan(f"pd.read_json({path!r}", frame, text.lines, options=options, estimated=text.estimated)


def _epoch_dates(faithful: pd.DataFrame, guessed: pd.DataFrame) -> bool:
    """Whether the two frames differ only in numeric timestamps, which is how pandas itself writes dates to JSON."""
    changed = [name for name in faithful.columns if not faithful[name].equals(guessed[name])]
    return all(guessed[name].dtype.kind == "M" and faithful[name].dtype.kind in "if" for name in changed)
