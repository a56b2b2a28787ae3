"""Builds a DataFrame from the rows that the host's `query` tool delivers."""

import os
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sandbox.workspace import ROOT

# A float holds this many digits exactly.
_FLOAT_DIGITS = 15


def read_result(path: str, columns: list[str]) -> pd.DataFrame:
    """Read the result file and delete it. A column's type may differ from one batch of rows to the next."""
    batches = []
    try:
        with pa.OSFile(f"{ROOT}/{path}") as file:
            while file.tell() < file.size():
                batches.append(pa.ipc.open_stream(file).read_all())
    finally:
        os.unlink(f"{ROOT}/{path}")
    if not batches:
        return pd.DataFrame(columns=columns)
    series = [_series([batch.select([n]) for batch in batches]) for n in range(len(columns))]
    return pd.concat(series, axis=1, keys=columns)


def _series(parts: list[Any]) -> pd.Series:
    try:
        column = pa.concat_tables(parts, promote_options="permissive").column(0)
    except pa.ArrowException:
        return pd.Series([cell for part in parts for cell in part.column(0).to_pylist()], dtype=object)
    if pa.types.is_decimal(column.type):
        column = _numbers(column)
    # Use nullable types for columns with missing values. As floats, long identifiers would lose digits.
    gapped = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()} if column.null_count else {}
    return column.to_pandas(date_as_object=False, types_mapper=gapped.get)


def _numbers(column: Any) -> Any:
    """Convert decimals to integers or floats, which pandas can compute with, unless that would lose digits."""
    largest, scale = pc.max(pc.abs(column)).as_py() or 0, column.type.scale
    if not scale:
        return column.cast(pa.int64()) if largest < 2**63 else column
    # The server chooses how many decimals a quotient, such as an average, has. So at most four decimals have to fit.
    if len(str(int(largest))) + min(scale, 4) > _FLOAT_DIGITS:
        return column
    return column.cast(pa.string()).cast(pa.float64())
