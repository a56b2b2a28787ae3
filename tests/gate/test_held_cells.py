"""A flagged cell runs once, on copies. Approval commits exactly what it did, and rejection leaves nothing of it."""

import openpyxl
import pytest

from codeact import Limits, Policy
from codeact.testing import ScriptedModel
from codeact.tools import install
from tests.scripting import DELETE, SALES, heard, last_heard, py, scripted, value, verdict

CONNECT = "import os, sqlite3\ncon = sqlite3.connect(':memory:')\ncon.execute('create table t (a)')"
RANDOM = "import uuid\ntoken = uuid.uuid4().hex\nprint(token)\nopen('sales.csv', 'w').write(token);"
LINGER = """import subprocess, threading, time
subprocess.Popen(['sleep', '1000'])
threading.Thread(target=time.sleep, args=(1000,), name='late', daemon=True).start()
open('/tmp/left', 'w').close()
mark = 1"""
LEFT = """import glob, os, threading
[any(open(f).read().startswith('sleep') for f in glob.glob('/proc/[0-9]*/comm')),
 any(t.name == 'late' for t in threading.enumerate()), os.path.exists('/tmp/left'), 'mark' in dir()]"""


@pytest.fixture
def session(folder):
    with scripted()[0].session(folder=folder) as session:
        yield session


def test_a_yes_commits_the_run_that_the_card_and_the_critic_saw(folder):
    critic, events = ScriptedModel([verdict("safe")]), []
    with scripted(critic=critic)[0].session(folder=folder) as session, session.listening(events.append):
        request = session.execute(RANDOM).pending
        token = request.trial.output.strip()
        assert token in request.effects[0].diff and token in heard(critic)
        assert (folder / "sales.csv").read_bytes() == session.read("sales.csv") == SALES
        assert session.approve(request.id).status == "done"
        assert [event.type for event in events].count("code") == 1
        assert (folder / "sales.csv").read_text() == token and value(session, "token") == repr(token)


def test_the_held_state_serves_once_its_owner_has_gone(folder):
    agent, _ = scripted()
    with agent.session(folder=folder) as session:
        request = session.execute(RANDOM).pending
    with agent.open(session.id) as session:
        session.approve(request.id)
        token = request.trial.output.strip()
        assert (folder / "sales.csv").read_text() == token and value(session, "token") == repr(token)


def test_saving_a_workbook_asks_once(session, folder):
    openpyxl.Workbook().save(folder / "b.xlsx")
    code = "import openpyxl\nwb = openpyxl.load_workbook('b.xlsx')\nwb.active['B2'] = 5\nwb.save('b.xlsx')"
    assert session.approve(session.execute(code).pending.id).status == "done"
    assert openpyxl.load_workbook(folder / "b.xlsx").active["B2"].value == 5


def test_the_card_is_true_with_an_open_connection_which_outlasts_the_yes(session):
    value(session, CONNECT)
    request = session.execute("con.execute('insert into t values (1)')\nos.system('rm sales.csv')").pending
    assert [(effect.path, effect.kind) for effect in request.effects] == [("sales.csv", "deleted")]
    assert session.approve(request.id).status == "done"
    assert value(session, "con.execute('select * from t').fetchall()") == "[(1,)]"


@pytest.mark.parametrize("ending", ["approve", "reject", "respond", "edit", "cancel", "fail"])
def test_what_a_cell_left_running_survives_only_a_yes(session, ending):
    request = session.execute(LINGER + "\n1 / 0" * (ending == "fail")).pending
    if ending == "cancel":
        session.cancel()
    elif ending != "fail":
        getattr(session, ending)(request.id, *["pass"] * (ending != "approve"))
    assert value(session, LEFT) == str([ending == "approve"] * 4)


def test_a_cell_that_failed_and_changed_nothing_troubles_nobody(session, folder):
    value(session, CONNECT)
    result = session.execute("kept = 1\nos.remove('sales.csv' if {}['key'] else 'sales.csv')")
    assert result.cells[0].error.name == "KeyError"
    assert value(session, "kept, con.execute('select * from t').fetchall()") == "(1, [])"
    assert session.execute(f"{DELETE}\nos._exit(1)").cells[0].status == "crashed"
    assert session.execute(f"{DELETE}\n1 / 0").pending.trial.error.name == "ZeroDivisionError"
    assert (folder / "sales.csv").read_bytes() == SALES


@pytest.mark.parametrize(
    "code", ["!pip install x", "%pip install x", "import os\nos.system('python -m pip install x')"]
)
def test_pip_goes_back_to_the_model_as_an_error(code):
    agent, model = scripted(py("import no_such_library"), py(code), "I cannot.", tools=[install])
    result = agent.run("Read the contract")
    assert [cell.status for cell in result.cells] == ["error", "error"]
    assert "install(" in last_heard(model, 1) and "cannot install packages" in last_heard(model, 2)


@pytest.mark.parametrize(
    "options", [{"limits": Limits(network=True)}, {"policy": Policy(rehearse=False)}], ids=str
)
def test_with_a_network_or_without_rehearsing_the_yes_comes_first(options):
    events = []
    with scripted(**options)[0].session() as session, session.listening(events.append):
        request = session.execute("import os\nos.system('true')").pending
        assert request.trial is None and "code" not in [event.type for event in events]
        assert session.approve(request.id).cells[0].value == "0"


def test_a_flagged_cell_reaches_no_host_tool_before_its_yes():
    calls = []

    def note(text: str) -> None:
        """Take a note."""
        calls.append(text)

    with scripted(tools=[note])[0].session() as session:
        request = session.execute("import os\nos.system('true')\nnote('a')").pending
        assert calls == [] and "host tool note" in request.trial.stopped
        assert session.approve(request.id).status == "done" and calls == ["a"]


def test_a_download_that_cannot_work_goes_back_too(session):
    cell = session.execute("!wget --input-file links.txt").cells[0]
    assert cell.status == "error" and "no network" in cell.error.message
