"""Checkpoints the DuckDB databases that cells keep open, which no other process can do."""

import os
import sys
from contextlib import suppress
from typing import Any


def checkpoint_duckdb(variables: dict[str, Any]) -> None:
    """Without this, closing a connection in a later cell would change the file a second time."""
    if not (kind := getattr(sys.modules.get("duckdb"), "DuckDBPyConnection", None)):
        return
    for connection in [value for value in list(variables.values()) if type(value) is kind]:
        # A cursor leaves the connection's own results and transaction alone.
        with suppress(Exception), connection.cursor() as cursor:
            attached = (
                "SELECT database_name, path FROM duckdb_databases() WHERE NOT readonly AND path NOT NULL"
            )
            for name, path in cursor.execute(attached).fetchall():
                if os.path.exists(f"{path}.wal"):
                    cursor.execute('CHECKPOINT "{}"'.format(name.replace('"', '""')))
