"""A database in the user's folder changes together with its logs: only with consent, and completely or not at all."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import pytest

from codeact import Policy
from tests.scripting import scripted, value

DENY = Policy(deny=["overwrite", "delete"])
ROWS = "con.execute('select count(*) from t').fetchone()[0]"
FILL = "create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 100) select i from n"


class Database:
    def __init__(self, folder, engine):
        self.engine, self.path = engine, folder / "shop.db"
        self.module = "duckdb" if engine == "duckdb" else "sqlite3"
        self.open = f"import {self.module}\ncon = {self.module}.connect('shop.db')\n"
        with closing(self.connect()) as connection:
            if engine != "duckdb":
                connection.execute(f"pragma journal_mode={engine}")
            connection.execute(FILL)
            connection.commit()

    def connect(self):
        return (duckdb if self.engine == "duckdb" else sqlite3).connect(str(self.path))

    def rows(self):
        with closing(self.connect()) as connection:
            return connection.execute("select count(*) from t").fetchone()[0]

    def other_program(self, then):
        """Deletes 10 rows in another process, and then runs `then`."""
        code = (
            f"{self.open}con.execute('delete from t where i <= 10')\ncon.commit()\nprint(flush=True)\n{then}"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = subprocess.Popen([sys.executable, "-c", code], cwd=self.path.parent, **pipes)
        process.stdout.readline()
        return process


@pytest.fixture(params=["wal", "delete", "duckdb"])
def database(request, folder):
    return Database(folder, request.param)


def test_a_change_through_a_connection_left_open_is_denied(database, folder):
    with scripted(policy=DENY)[0].session(folder=folder) as session:
        value(session, database.open)
        result = session.execute("con.execute('delete from t')\ncon.commit()")
        assert not result.cells and "shop.db" in result.answer
        assert value(session, database.open + ROWS) == "100"
    assert sorted(os.listdir(folder)) == ["sales.csv", "shop.db"] and database.rows() == 100


def test_an_approved_change_arrives_as_one_file_and_can_be_undone(database, folder):
    with scripted()[0].session(folder=folder) as session:
        code = database.open + "con.execute('delete from t where i > 40')\ncon.commit()"
        request = session.execute(code).pending
        assert [effect.path for effect in request.effects] == ["shop.db"] and database.rows() == 100
        assert session.approve(request.id).status == "done"
        assert sorted(os.listdir(folder)) == ["sales.csv", "shop.db"] and database.rows() == 40
        session.undo()
        assert database.rows() == 100


@pytest.mark.parametrize(
    ("last", "changed"),
    [
        ("select 1", []),
        ("update t set i = 0 where i = 1", ["shop.db"]),
        ("create view v as select 1", ["shop.db"]),
        ("comment on column t.i is 'A number'", ["shop.db"]),
    ],
)
def test_closing_a_connection_in_a_later_cell_is_no_change(folder, last, changed):
    database = Database(folder, "duckdb")
    with scripted()[0].session(folder=folder) as session:
        # The kernel checkpoints a connection that is a variable, but does not find one inside another object.
        code = f"{database.open}con.execute('delete from t where i > 40')\nheld = [con]\ndel con"
        session.approve(session.execute(code).pending.id)
        before = database.path.read_bytes()
        request = session.execute(f"held[0].execute({last!r})\nheld[0].close()").pending
        assert [effect.path for effect in (request.effects if request else ())] == changed
        assert database.path.read_bytes() == before and database.rows() == 40


def test_reading_asks_nothing_and_leaves_nothing(database, folder):
    before = database.path.read_bytes(), database.path.stat().st_mtime_ns
    with scripted(policy=DENY)[0].session(folder=folder) as session:
        assert value(session, database.open + ROWS) == "100"
        assert sorted(os.listdir(folder)) == ["sales.csv", "shop.db"]
        value(session, "con.close()")
    assert (database.path.read_bytes(), database.path.stat().st_mtime_ns) == before


def test_a_transaction_that_is_still_open_changes_nothing(database, folder):
    with scripted(policy=DENY)[0].session(folder=folder) as session:
        value(session, database.open)
        notes = session.execute("con.execute('begin')\ncon.execute('delete from t')").notes
        told = "The changes to shop.db are not in the file until con.commit() is called."
        assert (told in notes) == (database.module == "sqlite3")
        assert value(session, ROWS) == "0"
        assert sorted(os.listdir(folder)) == ["sales.csv", "shop.db"] and database.rows() == 100


@pytest.mark.parametrize("given", ["folder", "files"])
def test_it_arrives_with_what_its_log_holds(database, folder, given):
    with database.other_program("import os\nos._exit(0)"):
        pass
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    place = {"folder": folder} if given == "folder" else {"files": [database.path]}
    with scripted(policy=DENY)[0].session(**place) as session:
        assert value(session, database.open + ROWS) == "90"
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_it_is_left_alone_while_another_program_has_it_open(database, folder):
    agent = scripted(policy=Policy(allow=["overwrite"]))[0]
    with database.other_program("input()") as other, agent.session(folder=folder) as session:
        result = session.execute(database.open + "con.execute('delete from t where i > 40')\ncon.commit()")
        other.communicate(b"\n")
    assert "open in another program" in " ".join(result.notes) and database.rows() == 90
    database.path = folder / "shop (codeact).db"
    assert database.rows() == 30


@pytest.mark.parametrize(
    ("theirs", "new"),
    [
        ("orders/part-0.parquet", "orders/part-1.parquet"),
        ("orders/year=2024/a.parquet", "orders/year=2025/b.parquet"),
        ("orders/_delta_log/00000000000000000000.json", "orders/_delta_log/00000000000000000001.json"),
        ("roads.shp", "roads.prj"),
        ("other.db", "other.db-journal"),
    ],
)
def test_a_new_file_that_changes_how_another_reads_needs_consent(folder, theirs, new):
    (folder / theirs).parent.mkdir(parents=True, exist_ok=True)
    (folder / theirs).write_text("theirs")
    code = f"import pathlib\np = pathlib.Path({new!r})\np.parent.mkdir(exist_ok=True)\np.write_text('new')"
    with scripted(policy=DENY)[0].session(folder=folder) as session:
        assert "changes how" in session.execute(code).answer
        value(session, "open('report.txt', 'w').write('fine')")
    assert not (folder / new).exists()
