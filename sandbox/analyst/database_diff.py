"""Compares two SQLite or DuckDB files, named `old` and `new`, for an approval card. Either may be missing."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

_EXAMPLES = 8
_DUCKDB_OBJECTS = " UNION ALL ".join(
    f"SELECT '{kind}', schema_name, {name}, {definition} FROM duckdb_{plural}() WHERE database_name = ?{more}"
    for kind, plural, name, definition, more in (
        ("table", "tables", "table_name", "sql", ""),
        ("view", "views", "view_name", "sql", " AND NOT internal"),
        ("index", "indexes", "index_name", "sql", ""),
        ("macro", "functions", "function_name", "macro_definition", " AND NOT internal"),
    )
)
Row = tuple[Any, ...]


class _Object(NamedTuple):
    """A table, view, index, trigger or macro. `source` is its qualified name in SQL."""

    source: str
    definition: str
    columns: list[str]
    key: list[str]


def compare(folder: str) -> list[dict[str, Any]]:
    """A record for each table, view, index or trigger that differs."""
    paths = {side: path for side in ("old", "new") if os.path.exists(path := f"{folder}/{side}")}
    with open(next(iter(paths.values())), "rb") as file:
        is_sqlite = file.read(6) == b"SQLite"
    database: Any
    if is_sqlite:
        database = sqlite3.connect(":memory:")
        database.text_factory = lambda data: data.decode(errors="backslashreplace")
        database.execute("PRAGMA temp_store = memory")
    else:
        import duckdb

        database = duckdb.connect(config={"threads": 1})
    for side, path in paths.items():
        database.execute(f"ATTACH '{path}' AS {_quoted(side)}")
    old, new = (dict(_objects(database, side, is_sqlite)) if side in paths else {} for side in ("old", "new"))
    records = (_record(database, *key, old.get(key), new.get(key), is_sqlite) for key in old | new)
    return [record for record in records if record]


def _objects(database: Any, side: str, is_sqlite: bool) -> Iterator[tuple[tuple[str, str], _Object]]:
    if is_sqlite:
        query = f"SELECT type, 'main', name, sql FROM {_quoted(side)}.sqlite_master WHERE name NOT GLOB 'sqlite_*'"
    for kind, schema, name, sql in database.execute(
        *([query] if is_sqlite else [_DUCKDB_OBJECTS, [side] * 4])
    ).fetchall():
        source = ".".join(map(_quoted, (side, name) if is_sqlite else (side, schema, name)))
        columns = []
        if kind == "table":
            asked = ("?, ?", [name, side]) if is_sqlite else ("?", [source])
            columns = database.execute(
                f"SELECT name, pk FROM pragma_table_info({asked[0]})", asked[1]
            ).fetchall()
        found = _Object(
            source, sql, [column for column, _ in columns], [column for column, pk in columns if pk]
        )
        yield (kind, name if schema == "main" else f"{schema}.{name}"), found


def _record(
    database: Any, kind: str, name: str, old: _Object | None, new: _Object | None, is_sqlite: bool
) -> dict[str, Any]:
    record: dict[str, Any] = {
        "kind": kind,
        "name": name,
        "state": "changed" if old and new else "new" if new else "deleted",
    }
    if not (old and new):
        only = old or new
        assert only
        if kind != "table":
            return record | {"examples": [only.definition or ""]}
        (count,) = database.execute(f"SELECT count(*) FROM {only.source}").fetchone()
        return record | {"rows": {"added" if new else "removed": count}}
    record["columns_added"] = [column for column in new.columns if column not in old.columns]
    record["columns_removed"] = [column for column in old.columns if column not in new.columns]
    record["redefined"] = old.definition != new.definition and old.columns == new.columns
    if shared := [column for column in new.columns if column in old.columns]:
        record |= _rows(shared, new.key, *_differences(database, shared, old, new, is_sqlite))
    differs = old.definition != new.definition or any(record.get("rows", {}).values())
    return record if differs else {}


def _differences(
    database: Any, columns: list[str], old: _Object, new: _Object, is_sqlite: bool
) -> list[Counter[Row]]:
    """The rows that only the old table has, and those that only the new one has."""
    # A column's own collation could hide a change of case.
    exact = "{} COLLATE BINARY" if is_sqlite else '{}::VARCHAR COLLATE "binary"'
    picked = ", ".join(f"{exact.format(_quoted(column))} AS c{n}" for n, column in enumerate(columns))
    names = ", ".join(f"c{n}" for n in range(len(columns)))
    both = f"SELECT {picked}, -1 AS side FROM {old.source} UNION ALL SELECT {picked}, 1 FROM {new.source}"
    cursor = database.execute(
        f"SELECT {names}, sum(side) FROM ({both}) GROUP BY {names} HAVING sum(side) <> 0 ORDER BY 1"
    )
    sides: list[Counter[Row]] = [Counter(), Counter()]
    while rows := cursor.fetchmany(10_000):
        for *row, count in rows:
            sides[count > 0][tuple(row)] = abs(count)
    return sides


def _rows(columns: list[str], key: list[str], gone: Counter[Row], come: Counter[Row]) -> dict[str, Any]:
    """Count and sample the changed, added and removed rows.

    A removed and an added row are one changed row if they have the same primary key. Without a primary key, the first
    column is used for the rows in which it is unique.
    """
    places = [columns.index(name) for name in key if name in columns] or [0]

    def by_key(rows: Counter[Row]) -> dict[Row, Row]:
        uses = Counter(tuple(row[place] for place in places) for row in rows.elements())
        return {found: row for row in rows if uses[found := tuple(row[place] for place in places)] == 1}

    was, now = by_key(gone), by_key(come)
    pairs = [(was[found], row) for found, row in now.items() if found in was]
    gone, come = gone - Counter(old for old, _ in pairs), come - Counter(new for _, new in pairs)
    examples = []
    for old, new in pairs[:_EXAMPLES]:
        label = ", ".join(f"{columns[place]} {_shown(new[place])}" for place in places)
        changes = (
            f"{name} {_shown(a)} → {_shown(b)}"
            for name, a, b in zip(columns, old, new, strict=True)
            if a != b
        )
        examples.append(f"{label}: {', '.join(changes)}")
    return {
        "rows": {"changed": len(pairs), "added": come.total(), "removed": gone.total()},
        "examples": examples,
        "added_rows": _first_rows(come),
        "removed_rows": _first_rows(gone),
    }


def _first_rows(rows: Counter[Row]) -> list[str]:
    return [" | ".join(map(_shown, row)) for row in list(rows)[: _EXAMPLES // 2]]


def _shown(value: object) -> str:
    return "NULL" if value is None else str(value)[:60]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
