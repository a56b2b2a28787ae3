"""Runs one statement, and streams its rows into a file of Arrow tables. Only one batch is in memory at a time."""

import datetime
import decimal
import json
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import pyarrow as pa

from codeact import threads
from codeact.tools.databases.servers import Server

_FIRST_ROWS, _MOST_ROWS, _BATCH_BYTES = 8, 10_000, 4 << 20
_PLAIN = (int, float, str, bytes, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta, list)


def fetch(
    server: Server, sql: str, file: BinaryIO, seconds: float, size: int, must_stop: Callable[[], bool]
) -> list[str]:
    """Write the result to `file`, and return its columns' names."""
    deadline, ended, cursor = time.monotonic() + seconds, threading.Event(), server.streaming_cursor()

    def is_over() -> bool:
        return time.monotonic() >= deadline or must_stop()

    def watch() -> None:
        # Enforce the deadline here too, because a statement can remove the server's own time limit.
        while not ended.wait(0.2):
            if is_over():
                server.cancel()

    threads.start(watch, "query-watch")
    try:
        cursor.execute(sql)
        names, count, written = [column[0] for column in cursor.description or ()], _FIRST_ROWS, 0
        while (rows := cursor.fetchmany(count)) and not is_over():
            table = pa.table({str(n): _array(cells) for n, cells in enumerate(zip(*rows, strict=True))})
            if (written := written + table.nbytes) > size:
                raise ValueError(
                    f"the result is larger than {size / (1 << 20):g} MB. Filter or aggregate in SQL"
                )
            with pa.ipc.new_stream(
                file, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
            ) as stream:
                stream.write_table(table)
            count = max(1, min(count * 4, _MOST_ROWS, len(rows) * _BATCH_BYTES // max(1, table.nbytes)))
        # A cancelled statement may end as if it had succeeded, as MySQL's SLEEP does.
        if is_over():
            raise TimeoutError
        return names
    except BaseException as error:
        with suppress(Exception):
            server.cancel()
        if isinstance(error, Exception) and time.monotonic() >= deadline:
            raise TimeoutError(f"the query took more than {seconds:g} seconds, and was stopped") from None
        raise
    finally:
        ended.set()
        with suppress(Exception):
            cursor.close()


def _array(cells: Sequence[Any]) -> Any:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {decimal.Decimal}:
        cells = [cell if cell is not None and cell.is_finite() else None for cell in cells]
    elif str in kinds and kinds & {datetime.date, datetime.datetime}:
        # MySQL returns its zero dates (0000-00-00) as text.
        cells = [None if isinstance(cell, str) else cell for cell in cells]
    if all(issubclass(kind, _PLAIN) for kind in kinds):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)
    if kinds == {int}:
        return pa.array(cells, pa.decimal128(20))
    return pa.array([None if cell is None else _text(cell) for cell in cells], pa.string())


def _text(cell: object) -> str:
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, dict | list) else str(cell)
