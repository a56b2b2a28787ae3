"""Databases of three kinds, told apart by their endings, and another program that has one open."""

import subprocess
import sys

#: Python that defines `connect`, for cells and for the other program. Each statement commits by itself.
CONNECT = """\
def connect(path):
    if path.endswith('.duckdb'):
        import duckdb
        return duckdb.connect(path, config={'threads': 1})
    import sqlite3
    database = sqlite3.connect(path, isolation_level=None)
    if path.endswith('.sqlite'):
        database.execute('PRAGMA journal_mode=WAL').fetchall()
    return database
"""
ENDINGS = (".sqlite", ".db", ".duckdb")
CREATE = "CREATE TABLE IF NOT EXISTS t (n INTEGER)"
_PROGRAM = f"""\
import sys
{CONNECT}
database = connect(sys.argv[1])
database.execute({CREATE!r})
for line in sys.stdin:
    database.execute(line).fetchall()
    print(flush=True)
database.close()
"""


class OtherProgram:
    """A separate process that uses a database.

    It must be separate, because a process loses its locks on a file whenever it closes any descriptor of that file.
    """

    def __init__(self, path):
        command, pipe = [sys.executable, "-c", _PROGRAM, path], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, umask=0o022)
        self._has_journal, self._reading = str(path).endswith(".db"), False

    def insert(self, number):
        if self._reading:
            self._execute("COMMIT")
        self._execute(f"INSERT INTO t VALUES ({number})")
        # With a rollback journal, only a transaction shows that the file is in use.
        if self._has_journal:
            self._execute("BEGIN")
            self._execute("SELECT * FROM t")
            self._reading = True

    def end(self, crash):
        """After a crash, the latest rows are in the log alone."""
        if crash:
            self._process.kill()
        self._process.communicate()

    def _execute(self, statement):
        print(statement, file=self._process.stdin, flush=True)
        assert self._process.stdout.readline(), f"The other program failed at {statement}."
