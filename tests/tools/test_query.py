"""The `query` tool, against real PostgreSQL and MariaDB servers."""

import json
import subprocess
import sys
import tracemalloc

import pytest

from codeact import Agent, Job, Policy, SessionError, UsageError, run_batch
from codeact.models.usage import estimate_tokens
from tests import database_servers
from tests.database_servers import ENCODED, PASSWORD
from tests.scripting import files_holding, heard, last_heard, py, scripted, value

COUNT = "query('erp', 'select count(*) as n from orders').n[0].item()"
SERIES = {"postgresql": "generate_series(1, {}) AS seq", "mysql": "seq_1_to_{}"}
SLEEP = {"postgresql": "select pg_sleep(60)", "mysql": "select sleep(60)"}


@pytest.fixture(scope="module", params=["postgresql", "mariadb"])
def server(request):
    with getattr(database_servers, request.param)() as server:
        server.run(
            "CREATE TABLE customers (id int PRIMARY KEY, 名称 varchar(20))",
            "CREATE TABLE orders (id int, buyer int REFERENCES customers (id), code varchar(9), big bigint, "
            "amount decimal(12, 2), exact decimal(30, 2), day date, at timestamp NULL)",
            "INSERT INTO customers VALUES (1, '华东')",
            "INSERT INTO orders VALUES (1, 1, '007', 9007199254740993, 10.10, 1234567890123456789.01, "
            "'2024-03-05', '2024-03-05 10:15'), (2, 1, '50%', NULL, NULL, NULL, NULL, NULL)",
            *(f"CREATE TABLE archive_{n} (id int, label text, weight_{n} float)" for n in range(498)),
        )
        yield server


@pytest.fixture(scope="module")
def session(server, tmp_path_factory):
    with scripted(databases={"erp": server.url()}, home=tmp_path_factory.mktemp("home"))[
        0
    ].session() as session:
        yield session


def error(session, sql, database="erp"):
    return session.execute(f"query({database!r}, {sql!r})").cells[0].error.message


def test_a_query_gives_a_frame_with_true_types(session):
    value(session, "t = query('erp', \"select * from orders where code like '%0%' order by id;\")")
    assert value(session, "' '.join(kind.kind for kind in t.dtypes)") == "'i i O i f O M M'"
    row = "[str(cell) for cell in t.iloc[0, 2:]]"
    expected = [
        "007",
        "9007199254740993",
        "10.1",
        "1234567890123456789.01",
        "2024-03-05 00:00:00",
        "2024-03-05 10:15:00",
    ]
    assert value(session, f"' | '.join({row})") == repr(" | ".join(expected))
    assert value(session, "bool(t.iloc[1, 3:].isna().all())") == "True"
    assert not session.files


def test_no_rows_and_columns_of_one_name(session):
    assert (
        value(session, "list(query('erp', 'select id, 名称 from customers where id = 0'))")
        == "['id', '名称']"
    )
    assert value(session, "query('erp', 'select 1 as a, 2 as a').values.tolist()") == "[[1, 2]]"


def test_many_rows_stream_through_the_host(server, session):
    sql = f"select seq, case when seq > 50000 then seq end as late, repeat('x', 1000) from {SERIES[server.kind]}"
    value(session, COUNT)
    tracemalloc.start()
    code = f"(lambda t: (len(t), int(t.late.sum())))(query('erp', {sql.format(100_000)!r}))"
    result, peak = value(session, code), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result == repr((100_000, sum(range(50_001, 100_001))))
    assert peak < 40 << 20


def test_a_mistake_is_an_error_in_the_cell(session):
    assert "nowhere" in error(session, "select * from nowhere")
    assert "only ['erp']" in error(session, "select 1", "crm")
    hidden = session.execute("query = 'select 1'\nquery('erp', query)").cells[0].error.traceback
    assert "Run `del query`" in hidden
    assert value(session, f"del query\n{COUNT}") == "2"


def test_a_query_is_audited(session):
    value(session, COUNT)
    assert (
        "select count(*) as n from orders"
        in [e.detail for e in session.audit() if e.event == "tool_called"][-1]
    )


def test_an_account_that_could_write_asks_each_time_and_still_cannot(server):
    server.run(
        "CREATE FUNCTION wipe() RETURNS int "
        + {
            "postgresql": "LANGUAGE sql AS 'DELETE FROM orders RETURNING 1'",
            "mysql": "SQL SECURITY INVOKER BEGIN DELETE FROM orders; RETURN 1; END",
        }[server.kind]
    )
    with scripted(databases={"erp": server.url("writer")})[0].session() as session:
        for _ in range(2):
            request = session.execute(COUNT).pending
            assert "The account for erp may also" in str(request) and "from orders" in str(request.call)
            assert session.approve(request.id).cells[0].value == "2"
        for sql in (
            "delete from orders",
            "/* select */ drop table orders",
            "/*! drop table orders -- */ select 1",
            "select 1 into outfile 'rows'",
            "select 1; commit; delete from orders",
            "with gone as (delete from orders returning id) select * from gone",
            "select wipe()",
        ):
            result = session.execute(f"query('erp', {sql!r})")
            result = session.approve(result.pending.id) if result.pending else result
            assert result.cells[0].error, sql
    assert server.run("SELECT count(*) FROM orders") == [(2,)]


SETUP = {
    "postgresql": [
        "CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN RETURN NEW; END'",
        "CREATE FUNCTION twice(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END'",
        "CREATE FUNCTION grab(n int) RETURNS bool STABLE LANGUAGE sql AS 'SELECT pg_try_advisory_lock(n)'",
        "CREATE FUNCTION run(s text) RETURNS int LANGUAGE plpgsql AS 'BEGIN EXECUTE s; RETURN 1; END'",
        "CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = grab)",
        "CREATE DOMAIN held AS int CHECK (grab(VALUE))",
        "CREATE VIEW side.locker AS SELECT pg_try_advisory_lock(1) AS got",
        "CREATE TABLE side.guarded (n int)",
        "ALTER TABLE side.guarded ENABLE ROW LEVEL SECURITY",
        "CREATE POLICY own ON side.guarded USING (grab(n))",
        "GRANT USAGE ON SCHEMA side TO reader",
    ],
    "mysql": [
        "CREATE FUNCTION side.grab() RETURNS int RETURN get_lock('a', 0)",
        "CREATE VIEW side.locker AS SELECT get_lock('a', 0) AS got",
        "CREATE VIEW side.guarded AS SELECT side.grab() AS got",
        "GRANT SELECT, SHOW VIEW ON side.* TO reader",
    ],
}
ONLY_READ = {
    "postgresql": [
        "select twice(id), random(), now(), pg_relation_size('orders') from orders tablesample system (100)",
        "select count(*) from pg_stat_activity where query ~ '\\d' -- run by a report",
    ],
    "mysql": ["select rand(), uuid(), substring(code from 1 for 2) from orders # it's a comment"],
}
REACH_OTHERS = {
    "postgresql": [
        "select pg_catalog.PG_Terminate_Backend /* ' */ (0)",
        'select (0)."pg_cancel_backend"',
        "select U&\"pg\\005fnotify\"('a', 'b')",
        "select E'\\'', pg_advisory_lock(1), ''",
        "select $$'$$, pg_advisory_lock(1), ''",
        "select query_to_xml('select pg_adv' || 'isory_lock(1)', true, true, '')",
        "select table_to_xml('side.loc' || 'ker', true, true, '')",
        "select grab(1)",
        "select (1)./* a /* b */ ' */grab, ''",
        "select run('select 1')",
        "select ### 1",
        "select 1::held",
    ],
    "mysql": [
        "select `Get_Lock` ('a', 0)",
        "select '\\'', get_lock/**/('a', 0), ''",
        "select * from orders lock /* x */ in share mode",
    ],
}


def test_a_reader_is_asked_only_about_what_may_reach_other_connections(server):
    server.run("CREATE SCHEMA side", *SETUP[server.kind])
    quoted = "`外 层`" if server.kind == "mysql" else '"外 层"'
    server.run(
        f"CREATE VIEW side.{quoted} AS SELECT * FROM side.locker",
        "CREATE VIEW side.totals AS SELECT buyer, sum(amount) AS total FROM orders GROUP BY buyer",
    )
    outer = f"select * from side.{quoted}"
    ordinary = [
        "-- Don't call pg_notify() or get_lock().\nselect * from side.totals /* not side.locker */",
        "select id as get_lock from orders where code <> 'pg_notify(1), get_lock(1), locker for update'",
    ]
    try:
        with scripted(databases={"erp": server.url()})[0].session() as session:
            for sql in ordinary + ONLY_READ[server.kind]:
                result = session.execute(f"query('erp', {sql!r})")
                assert not result.pending and result.cells[0].status == "ok", sql
            for sql in [outer, "select * from side.guarded", *REACH_OTHERS[server.kind]]:
                request = session.execute(f"query('erp', {sql!r})").pending
                assert "may affect the server or other connections" in str(request), sql
                session.reject(request.id)
            if server.kind == "mysql":
                server.run("REVOKE SHOW VIEW ON side.* FROM reader")
                assert "SHOW VIEW" in str(session.execute(f"query('erp', {outer!r})").pending)
    finally:
        server.run("DROP SCHEMA side" + " CASCADE" * (server.kind == "postgresql"))


def test_the_rights_of_a_role_count(server):
    name = {"postgresql": "member NOINHERIT PASSWORD", "mysql": "member IDENTIFIED BY"}[server.kind]
    server.run(
        f"CREATE USER {name} '{PASSWORD}'", "CREATE ROLE editors", "GRANT UPDATE (code) ON orders TO editors"
    )
    server.run("GRANT editors TO member", *["SET DEFAULT ROLE editors FOR member"] * (server.kind == "mysql"))
    with scripted(databases={"erp": server.url("member")}, policy=Policy(ask="never"))[
        0
    ].session() as session:
        assert "policy does not allow" in session.execute("query('erp', 'select 1')").answer


def test_a_query_past_a_limit_is_stopped_on_the_server(server, monkeypatch, eventually):
    monkeypatch.setenv("CODEACT_QUERY_SECONDS", "2")
    monkeypatch.setenv("CODEACT_QUERY_SIZE", "1m")
    with scripted(databases={"erp": server.url()})[0].session() as session:
        assert "more than 2 seconds" in error(session, SLEEP[server.kind])
        assert "larger than 1 MB" in error(
            session, f"select repeat('x', 999) from {SERIES[server.kind].format(10**6)}"
        )
    running = {
        "postgresql": "SELECT 1 FROM pg_stat_activity WHERE usename = 'reader'",
        "mysql": "SELECT 1 FROM information_schema.processlist WHERE user = 'reader'",
    }
    eventually(lambda: not server.run(running[server.kind]))


def test_the_tables_that_a_question_is_about_are_described_within_the_budget(server):
    agent, model = scripted(py(f"print({COUNT})"), "There are 2.", databases={"erp": server.url()})
    assert agent.run("How many orders are there?").answer == "There are 2."
    told = last_heard(model, 0)
    assert "has 500 tables" in told and "buyer int → customers.id" in told and "customers: id int" in told
    assert estimate_tokens(told) < 650


@pytest.mark.parametrize("wrong", ["", "x"])
def test_the_password_stays_on_the_host(server, home, wrong):
    look = "import os\nprint(os.environ, query.__doc__, vars(query))\nprint(query('erp', 'select 1'))"
    agent, model = scripted(py(look), "Done.", databases={"erp": server.url(password=ENCODED + wrong)})
    result = agent.run("Look around")
    assert (result.cells[0].status, "cannot be reached" in str(result.notes)) == (
        "error" if wrong else "ok",
        bool(wrong),
    )
    assert "s3cr" not in heard(model) + str(result.notes) + repr(agent.setup)
    assert files_holding(home, "s3cr") == []


def test_a_stored_session_needs_the_url_again(server, monkeypatch):
    with Agent(critic=False, databases={"erp": server.url("writer")}).session() as session:
        request = session.execute(COUNT).pending
    with Agent().open(session.id) as opened, pytest.raises(SessionError, match="needs its database erp"):
        opened.approve(request.id)
    monkeypatch.setenv("CODEACT_DATABASES", json.dumps({"erp": server.url("writer")}))
    with Agent().open(session.id) as opened:
        assert opened.wait().cells[0].value == "2"


def test_jobs_and_the_command_line_have_it_too(server, tmp_path):
    (result,) = run_batch([Job(code=f"result = {COUNT}")], agent=scripted(databases={"erp": server.url()})[0])
    assert result.value == 2
    (tmp_path / "count.py").write_text(f"print({COUNT})")
    command = [
        sys.executable,
        "-m",
        "codeact",
        "exec",
        tmp_path / "count.py",
        "--database",
        f"erp={server.url()}",
    ]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == "2"


@pytest.mark.parametrize(
    ("databases", "cause"),
    [
        ("postgresql://u:s3cr@h/d", "maps names to URLs"),
        ({"erp": "sqlite:///s3cr.db"}, "Give it among the files"),
        ({"erp": "oracle://u:s3cr@h/d"}, "PostgreSQL, MySQL or MariaDB"),
        ({"erp": "mysql://u:a@s3cr@h/d"}, "%40"),
        ({"mysql://u:s3cr@h/d": ""}, "short word"),
    ],
)
def test_a_bad_address_is_refused_without_being_shown(databases, cause):
    with pytest.raises(UsageError, match=cause) as raised:
        Agent(databases=databases)
    assert "s3cr" not in str(raised.value)


def test_a_query_uses_the_time_zone_of_the_cells(server, session, monkeypatch):
    monkeypatch.setenv("CODEACT_TIMEZONE", "Asia/Shanghai")
    moment = {"postgresql": "to_timestamp(1796061600)", "mysql": "from_unixtime(1796061600)"}[server.kind]
    code = f"str(query('erp', 'select cast({moment} as date) as d').d[0])[:10]"
    assert value(session, code) == "'2026-12-01'"
