"""Records the tables that the latest cell printed, so that a report can show them in full."""

import functools
import hashlib
import json
from typing import Any

_MAX_TABLES, _MAX_CELLS, _MAX_COLUMNS, _MAX_CHARACTERS = 6, 200_000, 1000, 6_000_000
#: Each printed table, with the text that was printed for it.
_shown: list[tuple[Any, str]] = []
_last_cut: list[Any] = []


def watch(pandas: Any) -> None:
    """Patch pandas to record each table that is converted to text."""
    for kind in (pandas.DataFrame, pandas.Series):
        for name in ("to_string", "to_markdown"):
            setattr(kind, name, _keeping(getattr(kind, name)))


def forget() -> None:
    """Call this before each cell."""
    _shown.clear()


def as_json(seconds: float) -> str:
    """The recorded tables as JSON. Each has its `columns`, `rows`, printed `text` and total `count` of rows."""
    tables, room = [], _MAX_CHARACTERS
    for shown, text in _shown:
        table = _as_frame(shown)
        part = table.iloc[: _MAX_CELLS // max(1, table.shape[1]), :_MAX_COLUMNS]
        rows = []
        for row in part.astype(object).where(part.notna(), None).itertuples(index=False, name=None):
            rows.append(cells := [_plain(cell) for cell in row])
            if (room := room - len(ascii(cells))) < 0:
                break
        columns = [_heading(name) for name in part.columns]
        tables.append({"columns": columns, "rows": rows, "count": len(table), "text": text[:50_000]})
    forget()
    return json.dumps(tables) if tables else ""


def last_cut_table(seconds: float) -> str:
    """A hash of the last table that was printed with rows omitted. It ignores row order and column names."""
    if not _last_cut:
        return ""
    cells = _as_frame(_last_cut[0]).map(
        lambda cell: f"{cell:.10g}" if isinstance(cell, int | float) else str(cell)
    )
    return hashlib.sha256(repr(sorted(cells.to_numpy().tolist())).encode()).hexdigest()


def _keeping(show: Any) -> Any:
    @functools.wraps(show)
    def shown(table: Any, *arguments: Any, **options: Any) -> Any:
        text = show(table, *arguments, **options)
        if text is not None and len(table):
            # `to_markdown` of a Series calls that of a DataFrame.
            if not _shown or _shown[-1][1] != text:
                _shown[:] = [*_shown[1 - _MAX_TABLES :], (table.copy(deep=False), text)]
            if len(table) > (options.get("max_rows") or len(table)):
                _last_cut[:] = [_shown[-1][0]]
        return text

    return shown


def _as_frame(table: Any) -> Any:
    """The table as a DataFrame with its index as columns, unless the index only numbers the rows."""
    frame = table.to_frame("" if table.name is None else table.name) if table.ndim == 1 else table
    numbered = frame.index.names == [None] and frame.index.dtype.kind == "i"
    names = ["" if name is None else name for name in frame.index.names]
    return frame.reset_index(drop=numbered, allow_duplicates=True, names=names)


def _heading(name: object) -> str:
    return " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)


def _plain(cell: Any) -> object:
    cell = cell.item() if hasattr(cell, "item") and not getattr(cell, "ndim", 0) else cell
    if cell is None or (type(cell) in (int, float) and abs(cell) < 1e15):
        return cell
    return str(cell).removesuffix(" 00:00:00")[:10_000]
