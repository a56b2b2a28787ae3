"""The home on disk."""

import os
import sqlite3
from contextlib import closing

import pytest
import zstandard

from codeact import Agent, StoreError
from codeact.agent import store_of
from codeact.store import database
from tests.scripting import python, scripted, value


def size(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def sql(home, statement):
    with closing(sqlite3.connect(home / "codeact.db")) as connection, connection:
        return connection.execute(statement).fetchall()


def test_only_the_user_can_read_it(tmp_path):
    agent, _ = scripted("Hello.", home=tmp_path / "new/home")
    earlier = os.umask(0)
    try:
        agent.session([__file__]).close()
        agent.run("Greet me")
    finally:
        os.umask(earlier)
    assert [path for path in (agent.home, *agent.home.rglob("*")) if path.stat().st_mode & 0o077] == []


def test_many_processes_share_a_new_home():
    work = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from tests.scripting import scripted
        def run(n): return scripted('Hello.')[0].run(f'Greet {sys.argv[1]}{"x" * n}').answer
        assert list(ThreadPoolExecutor(2).map(run, range(2))) == ['Hello.'] * 2
    """
    assert [process.wait() for process in [python(work, name) for name in "abc"]] == [0] * 3
    assert len({info.title for info in Agent().sessions()}) == 6


@pytest.mark.quick
def test_migrations_run_in_order_and_a_newer_format_is_refused(home, monkeypatch):
    session = scripted()[0].session([__file__])
    session.close()
    later = [("CREATE TABLE later (n)",), ("INSERT INTO later VALUES (1)",)]
    with monkeypatch.context() as patch:
        patch.setattr("codeact.store.store.MIGRATIONS", [*database.MIGRATIONS, *later, ("NONSENSE",)])
        with pytest.raises(StoreError):
            Agent().sessions()
        assert sql(home, "PRAGMA user_version") == [(len(database.MIGRATIONS),)]
        patch.setattr("codeact.store.store.MIGRATIONS", [*database.MIGRATIONS, *later])
        assert [Agent().sessions()[0].id for _ in range(2)] == [session.id] * 2
    assert sql(home, "SELECT n FROM later") == [(1,)]
    with pytest.raises(StoreError, match=r"newer.*Upgrade"):
        Agent().open(session.id)


@pytest.mark.quick
def test_a_home_that_cannot_be_used_is_named(home, tmp_path):
    (tmp_path / "file").touch()
    (home / "codeact.db").write_text("not a database" * 100)
    for place in (home, tmp_path / "file", tmp_path / "file/below"):
        with pytest.raises(StoreError, match="CODEACT_HOME"):
            Agent(home=place).sessions()


def test_a_cell_that_cannot_be_stored_does_not_count(home):
    agent, _ = scripted()
    with agent.session() as session:
        value(session, "n = 1")
        (home / "blobs").rename(home / "away")
        with pytest.raises(StoreError):
            session.execute("n = 2")
        (home / "away").rename(home / "blobs")
        assert value(session, "n") == "1"

        sql(home, "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
        with pytest.raises(StoreError, match="full"):
            session.execute("n += 1")
        with pytest.raises(StoreError, match="full"):
            session.undo()
        sql(home, "DROP TRIGGER full")
        assert session.wait().cells[0].code == "n += 1"
        assert value(session, "n") == "2"


@pytest.mark.quick
def test_damaged_data_is_never_served(home):
    with scripted()[0].session([__file__]) as session:
        (blob,) = (home / "blobs").iterdir()
        blob.write_bytes(b"other")
        with pytest.raises(StoreError, match="damaged"):
            session.read("test_store.py")


@pytest.mark.quick
def test_blobs_are_compressed_and_a_compressed_file_stays_as_it_is(home, tmp_path):
    text = "".join(f"{n},north,{n % 7}\n" for n in range(200_000)).encode()
    (tmp_path / "a.txt").write_bytes(text)
    with scripted()[0].session([tmp_path / "a.txt"]) as session:
        assert size(home / "blobs") < len(text) / 3 and session.read("a.txt") == text
        (tmp_path / "b.zst").write_bytes(packed := zstandard.compress(text))
        session.add(tmp_path / "b.zst")
        assert session.read("b.zst") == packed
        for blob in (home / "blobs").iterdir():
            blob.write_bytes(blob.read_bytes()[:-9])
        with pytest.raises(StoreError, match="damaged"):
            session.read("a.txt")


def test_a_rejected_cells_data_is_freed_and_all_else_stays(home, tmp_path):
    agent, _ = scripted()
    (tmp_path / "mine").write_bytes(b"mine")
    risky = "import os\nopen('mine', 'wb').write(os.urandom(3_000_000))"
    with agent.session([tmp_path / "mine"]) as session:
        value(session, "import os\nkept = os.urandom(100_000)")
        undone = session.execute("del kept\nopen('made', 'wb').write(os.urandom(100_000))")
        session.undo()
        session.reject(session.execute(risky).pending.id)
        waiting = session.execute(risky + " + 1").pending
        assert size(home / "blobs") > 6_000_000 and store_of(agent).prune() == 0
    assert 3_000_000 < size(home / "blobs") < 4_000_000
    store_of(agent).prune()
    with agent.open(session.id) as session:
        session.approve(waiting.id)
        assert (len(session.read("mine")), value(session, "len(kept)")) == (3_000_000, "100000")
        session.undo()
        session.undo()
        assert (session.read("mine"), len(undone.files["made"])) == (b"mine", 100_000)


def test_deleting_frees_what_nothing_else_uses_and_keeps_the_audit_log(home, tmp_path):
    agent, _ = scripted()
    (tmp_path / "both").write_bytes(both := os.urandom(100_000))
    with agent.session(tmp_path / "both") as first, agent.session(tmp_path / "both") as second:
        value(first, "import os\ndata = os.urandom(2_000_000)")
    assert store_of(agent).delete(first.id) > 2_000_000
    assert size(home / "blobs") == len(both) and second.read("both") == both
    store_of(agent).delete(second.id)
    assert (agent.sessions(), size(home / "blobs"), sql(home, "SELECT * FROM records")) == ([], 0, [])
    (home / "blobs" / ("0" * 64)).write_bytes(b"stray")
    assert store_of(agent).prune() == 5
    assert [entry.event for entry in first.audit()] == ["committed"]
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        sql(home, "DELETE FROM audit")


def test_data_that_a_cell_leaves_alone_is_not_stored_again(home):
    with scripted()[0].session() as session:
        value(
            session, "import os\ndata = os.urandom(8_000_000)\nopen('big', 'wb').write(os.urandom(8_000_000))"
        )
        before = size(home)
        for n in range(20):
            value(session, f"n = {n}")
        assert size(home) - before < 1_500_000
