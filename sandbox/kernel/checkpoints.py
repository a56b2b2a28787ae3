"""Checks and checkpoints the database connections that cells keep open. Only the kernel can reach them."""

import os
import sys
from contextlib import suppress
from typing import Any

from sandbox.messages import Message


def uncommitted(variables: dict[str, Any]) -> list[str]:
    """Return a note for each SQLite file that has uncommitted changes.

    Python's sqlite3 module begins a transaction implicitly, but never commits it.
    """
    kind, notes = getattr(sys.modules.get("sqlite3"), "Connection", None), list[str]()
    for name, connection in [item for item in list(variables.items()) if type(item[1]) is kind]:
        with suppress(Exception):
            if connection.in_transaction and connection.total_changes:
                cursor = connection.cursor()
                cursor.row_factory = None
                if path := cursor.execute("PRAGMA database_list").fetchall()[0][2]:
                    notes.append(
                        Message(
                            "The changes to {file} are not in the file until {variable}.commit() is called.",
                            file=os.path.basename(path),
                            variable=name,
                        )
                    )
    return notes[:3]


def checkpoint_duckdb(variables: dict[str, Any]) -> None:
    """Merge the logs of the open DuckDB databases into their files.

    Otherwise, closing a connection in a later cell would change the file a second time.
    """
    if not (kind := getattr(sys.modules.get("duckdb"), "DuckDBPyConnection", None)):
        return
    for connection in [value for value in list(variables.values()) if type(value) is kind]:
        # Use a cursor, so that the connection's own results and transaction are not affected.
        with suppress(Exception), connection.cursor() as cursor:
            attached = (
                "SELECT database_name, path FROM duckdb_databases() WHERE NOT readonly AND path NOT NULL"
            )
            for name, path in cursor.execute(attached).fetchall():
                if os.path.exists(f"{path}.wal"):
                    cursor.execute('CHECKPOINT "{}"'.format(name.replace('"', '""')))
