"""Loads the input tables into the kernel, and answers the host's questions about them."""

import contextlib
import functools
import hashlib
import io
from typing import Any

from sandbox.kernel import forks
from sandbox.namespace.pickler import live_globals
from sandbox.workspace import ROOT

_last_cut_table: list[Any] = []


def load(calls: dict[str, str], replace: list[str], seconds: float) -> dict[str, dict[str, str]]:
    """Run each call, and keep only its table. A name that is in use is left alone, unless it is in `replace`."""
    results = {}
    for name, call in calls.items():
        if name in live_globals() and name not in replace:
            continue
        scope: dict[str, Any] = {}
        try:
            # Catching the warnings would also undo the filters that are set when pandas is imported.
            with contextlib.chdir(ROOT), contextlib.redirect_stderr(io.StringIO()):
                exec(call, scope)
        except Exception as error:
            results[name] = {"error": f"{type(error).__name__}: {error}"[:300]}
            continue
        live_globals()[name] = scope[name]
        for module in {"pd", "duckdb"} & scope.keys():
            live_globals().setdefault(module, scope[module])
        results[name] = {"fingerprint": _fingerprint(scope[name])}
    return results


def fingerprints(names: list[str], seconds: float) -> object:
    """A hash of each of these variables, which is empty unless it is a DataFrame."""
    return forks.call(lambda _: {name: _fingerprint(live_globals().get(name)) for name in names}, seconds)


def matches(names: list[str], question: str, seconds: float) -> object:
    """The values in these tables that match words of the question, each with its table and column."""

    def work(progress: forks.Progress) -> object:
        from sandbox.profile.matching import matching_values

        return matching_values({name: live_globals().get(name) for name in names}, question)

    return forks.call(work, seconds)


def watch_cut_tables(seconds: float) -> None:
    """From now on, keep the last table that is printed with rows left out."""
    import pandas

    for kind in (pandas.DataFrame, pandas.Series):
        kind.__repr__ = _keeping_cut_tables(kind.__repr__, pandas)


def last_cut_table(seconds: float) -> str:
    """A hash of that table's values, whatever their order and the columns' names. Empty if there is none."""
    if not _last_cut_table:
        return ""
    import pandas as pd

    table = pd.DataFrame(_last_cut_table[0])
    table = table.reset_index(drop=table.index.names == [None] and table.index.dtype.kind == "i")
    cells = table.map(lambda cell: f"{cell:.10g}" if isinstance(cell, int | float) else str(cell))
    return hashlib.sha256(repr(sorted(cells.to_numpy().tolist())).encode()).hexdigest()


def _keeping_cut_tables(show: Any, pandas: Any) -> Any:
    @functools.wraps(show)
    def shown(table: Any) -> Any:
        if len(table) > (pandas.options.display.max_rows or len(table)):
            _last_cut_table[:] = [table.copy(deep=False)]
        return show(table)

    return shown


def _fingerprint(table: Any) -> str:
    import pandas as pd

    if not isinstance(table, pd.DataFrame):
        return ""
    try:
        rows = pd.util.hash_pandas_object(table)
    except TypeError:  # Cells that hold lists or dictionaries.
        rows = pd.util.hash_pandas_object(table.map(repr))
    return hashlib.sha256(repr(table.dtypes.to_dict()).encode() + rows.to_numpy().tobytes()).hexdigest()[:16]
