"""Reads a large CSV file with Arrow's multithreaded reader, in the cases where the result is the same as pandas'."""

import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_LARGE_BYTES, _SAMPLE_ROWS = 20 << 20, 20_000
_TYPES = {"int64": "int64", "float64": "float64", "str": "large_string"}
# The values that pandas reads as missing by default, according to its documentation.
_MISSING = (
    *("", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN"),
    *("<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)


@contextmanager
def threaded_reading() -> Iterator[list[str]]:
    """Make `pandas.read_csv` try Arrow first within the block, so that loading calls can stay plain pandas code.

    Yields a list that collects the path of each large file that is read.
    """
    import pandas as pd

    plain, paths = pd.read_csv, list[str]()

    def read_csv(source: Any, **options: Any) -> Any:
        if is_large := isinstance(source, str) and os.path.getsize(source) >= _LARGE_BYTES:
            paths.append(source)
        if is_large and options.keys() <= {"sep", "dtype"}:
            # Arrow raises an error if a value's type differs from the sample's, or if rows differ in length.
            with suppress(ValueError, OSError):
                if (table := _with_arrow(source, options, plain)) is not None:
                    return table
        return plain(source, **options)

    pd.read_csv = read_csv
    try:
        yield paths
    finally:
        pd.read_csv = plain


def _with_arrow(path: str, options: dict[str, Any], plain: Callable[..., Any]) -> Any:
    if not path.lower().endswith((".csv", ".tsv", ".txt")):
        return None
    from pyarrow import csv

    sample = plain(path, nrows=_SAMPLE_ROWS, **options)
    types = {name: _TYPES.get(str(kind)) for name, kind in sample.dtypes.items()}
    if len(types) < 2 or not all(types.values()):
        return None
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        # The readers differ in two ways: Arrow reads hexadecimal as a number, and pandas ends a string at a NUL.
        if data.find(b"\0") >= 0 or any(data.find(x) >= 0 and data.find(b"0" + x) >= 0 for x in (b"x", b"X")):
            return None
        quoted = data.find(b'"') >= 0
    table = csv.read_csv(
        path,
        csv.ReadOptions(block_size=4 << 20),
        csv.ParseOptions(delimiter=options.get("sep", ","), newlines_in_values=quoted),
        csv.ConvertOptions(column_types=types, null_values=_MISSING, strings_can_be_null=True),
    )
    return table.to_pandas(split_blocks=False) if table.column_names == list(types) else None
