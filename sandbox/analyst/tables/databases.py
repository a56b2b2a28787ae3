"""Plans the reading of the tables in SQLite and DuckDB files."""

import os
import sqlite3
import time
from contextlib import closing
from functools import partial
from typing import Any
from urllib.parse import quote as escape

import pandas as pd

from sandbox.analyst.tables.plan import SAMPLE_BYTES, Plan, Tables, Unreadable, too_large
from sandbox.analyst.tables.typed import typed_plan
from sandbox.messages import Message

_SAMPLE_CELLS = 500_000
_TOO_LARGE = Message("Too large: only 1000 rows are loaded. Filter and aggregate in SQL.")


def sqlite_tables(path: str) -> Tables:
    # Open it as immutable, so that SQLite creates no journal file beside the user's database.
    address = f"file:{escape(path)}?immutable=1"
    connect = (
        f"sqlite3.connect({path!r})"
        if os.access(path, os.W_OK)
        else f"sqlite3.connect({address!r}, uri=True)"
    )
    with closing(sqlite3.connect(address, uri=True)) as database:
        query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        names = [name for (name,) in database.execute(query)]
        if not names:
            raise Unreadable(Message("the database has no tables"))
        for name in names:
            yield name, partial(_plan_sql, path, database, name, connect)


def _plan_sql(path: str, database: sqlite3.Connection, name: str, connect: str) -> Plan:
    deadline = time.monotonic() + 5
    database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
    table = _quoted(name)
    cursor = database.execute(f"SELECT * FROM {table}")
    names = [column[0] for column in cursor.description]
    records, size = [], 0
    while size < SAMPLE_BYTES and (record := cursor.fetchone()):
        records.append(record)
        size += sum(len(item) + 8 if isinstance(item, str | bytes) else 16 for item in record)
    (rows,) = database.execute(f"SELECT count(*) FROM {table}").fetchone()
    frame = pd.DataFrame.from_records(records, columns=names, coerce_float=True)
    large = too_large(size * rows // max(1, len(records)))
    query = f"SELECT * FROM {table}" + " LIMIT 1000" * large
    plan = typed_plan(f"pd.read_sql({query!r}, {connect}", frame, rows, imports=["sqlite3"])
    if large:
        plan.warnings.append(_TOO_LARGE)
    if os.path.exists(path + "-wal") and os.path.getsize(path + "-wal"):
        plan.warnings.append(Message("Recent changes in its -wal file are not counted here."))
    return plan


def duckdb_tables(path: str) -> Tables:
    import duckdb

    try:
        database = duckdb.connect(path, read_only=True, config={"threads": 1, "memory_limit": "300MB"})
    except duckdb.Error as error:
        raise Unreadable(Message("DuckDB cannot open it: {error}", error=str(error)[:150])) from None
    with database:
        names = database.sql(
            "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
        ).fetchall()
        if not names:
            raise Unreadable(Message("the database has no tables"))
        for schema, name in names:
            parts = [name] if schema == "main" else [schema, name]
            yield ".".join(parts), partial(_plan_duckdb, path, database, ".".join(map(_quoted, parts)))


def _plan_duckdb(path: str, database: Any, table: str) -> Plan:
    relation = database.sql(query := f"SELECT * FROM {table}")
    frame = relation.limit(max(10, _SAMPLE_CELLS // len(relation.columns))).df()
    rows = len(relation)
    large = too_large(int(frame.memory_usage(deep=True).sum()) * rows // max(1, len(frame)))
    reader = f"duckdb.connect({path!r}, read_only=True).sql({query + ' LIMIT 1000' * large!r}"
    plan = typed_plan(reader, frame, rows, imports=["duckdb"], closing=").df()")
    plan.warnings += [_TOO_LARGE] * large
    return plan


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
