"""Host tools: none runs without its approval, and no call is made twice."""

import asyncio
import contextvars
import threading

import pytest

from codeact import Limits, Policy, RequestError, SessionError, UsageError, threads
from codeact.modes.tasks.config import SessionConfig
from codeact.session.session import control
from tests.scripting import DISGUISED, SALES, heard, py, script, scripted, value

CALLS = []


def look(key: str) -> list:
    """Look a key up."""
    CALLS.append(("look", key))
    if key == "missing":
        raise KeyError(key)
    return [len(CALLS), float("nan")]


def send(to: str, amount: float = 0) -> str:
    """Send money."""
    CALLS.append(("send", to))
    return f"sent {amount}"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    file = tmp_path_factory.mktemp("files") / "sales.csv"
    file.write_bytes(SALES)
    policy = Policy(ask_tools=["send"], allow=["tool", "opaque"])
    agent, model = scripted(home=tmp_path_factory.mktemp("tools"), tools=[look, send], policy=policy)
    with agent.session([file]) as session:
        yield session, model


@pytest.fixture
def session(shared):
    yield shared[0]
    shared[0].cancel()


@pytest.fixture(autouse=True)
def _no_calls():
    CALLS.clear()


def test_a_tool_is_described_validated_and_raises_in_the_cell(shared):
    session, model = shared
    script(model, py("look(3)"), py("look('missing')"), "Done.")
    cells = session.run("Go").cells
    assert "look(key: str)" in heard(model, 0) and "Look a key up." in heard(model, 0)
    assert [cell.error.name for cell in cells] == ["TypeError", "KeyError"]
    assert CALLS == [("look", "missing")]


@pytest.mark.parametrize("code", ["send('a')", "eval('dnes'[::-1])('a')", "try: send('a')\nexcept: pass"])
def test_a_guarded_tool_asks_however_it_is_reached_and_whatever_is_allowed(session, code):
    request = session.execute(code).pending
    assert (request.kind, request.call.arguments) == ("tool", {"to": "a"})
    session.reject(request.id)
    assert CALLS == []


def test_each_call_is_approved_by_itself_and_made_once(session):
    result = session.execute("found = look('k')\nsend('a'); send('a'); send('b', float('inf'))\nfound")
    asked = []
    while result.pending:
        asked.append(str(result.pending.call))
        assert "look(key='k')" in str(result.pending)
        result = session.approve(result.pending.id)
    assert asked == ["send(to='a')", "send(to='a')", "send(to='b', amount=inf)"]
    assert CALLS == [("look", "k"), ("send", "a"), ("send", "a"), ("send", "b")]
    assert result.cells[0].value == "[1, nan]"


@pytest.mark.parametrize("code", ["send(uuid.uuid4().hex)", "look(uuid.uuid4().hex); send('a')"])
def test_a_cell_whose_calls_differ_the_second_time_is_stopped(session, code):
    result = session.approve(session.execute(f"import uuid\n{code}").pending.id)
    assert (result.status, result.cells) == ("done", []) and "stopped" in result.answer
    assert len(CALLS) <= 1 and "send" not in dict(CALLS)


def test_an_edit_repeats_no_call_and_inherits_no_approval(session):
    request = session.execute("look('x'); look('y'); send('a')").pending
    again = session.edit(request.id, "look('y'); send('a')").pending
    assert CALLS == [("look", "x"), ("look", "y")]
    session.approve(again.id)
    assert CALLS == [("look", "x"), ("look", "y"), ("send", "a")]


def test_a_rejected_cell_says_which_calls_stay_made(session):
    result = session.reject(session.execute(f"look('k')\n{DISGUISED}").pending.id)
    assert "look(key='k')" in result.answer and CALLS == [("look", "k")]


def test_a_question_takes_a_reply_and_the_cell_counts_once(session):
    value(session, "runs = []")
    request = session.execute("runs.append(look('k')[0])\nruns.append(ask_user('哪一年?'))").pending
    assert (request.kind, request.question) == ("question", "哪一年?")
    with pytest.raises(RequestError, match="respond"):
        session.approve(request.id)
    session.respond(request.id, "2024")
    assert value(session, "runs") == "[1, '2024']"


def test_a_flagged_cell_calls_nothing_and_the_tool_stays_guarded_when_reopened():
    with scripted(tools=[send], policy=Policy(ask_tools=[send]))[0].session() as own:
        request = own.execute("send('a')").pending
    assert "stopped early at the host tool send" in str(request) and CALLS == []
    with scripted()[0].open(own.id) as own, pytest.raises(SessionError, match="tool send"):
        own.approve(request.id)
    with scripted(tools=[send], policy=Policy(ask="never"))[0].open(own.id) as own:
        assert own.wait().cells[0].value == "'sent 0'"
        assert own.execute("send('b')").cells == []
    assert CALLS == [("send", "a")]


def test_a_misspelt_guard_is_an_error():
    with pytest.raises(UsageError, match="sned"):
        scripted(tools=[send], policy=Policy(ask_tools=["sned"]))[0].session()


def test_a_misspelt_guard_is_an_error_on_opening_too_and_is_not_stored():
    with scripted(tools=[send])[0].session() as own:
        pass
    with pytest.raises(UsageError, match=r"'sned', which is not among the tools \(send\)"):
        scripted(tools=[send], policy=Policy(ask_tools=["sned"]))[0].open(own.id)
    # The session's own tools count, though this agent lacks them.
    with scripted(policy=Policy(ask_tools=["send"]))[0].open(own.id) as own:
        assert control(own).stored.log.slot("setup", SessionConfig).policy.ask_tools == ("send",)


@pytest.mark.parametrize("policy", [None, Policy(ask_tools=["sned"])])
def test_a_session_stored_with_a_misspelt_guard_opens_and_every_tool_asks(policy, caplog):
    with scripted(tools=[send])[0].session() as own:
        setup = control(own).stored.log.slot("setup", SessionConfig)
        control(own).stored.log.set_slot(
            "setup", setup.model_copy(update={"policy": Policy(ask_tools=["sned"])})
        )
    with scripted(tools=[send], policy=policy)[0].open(own.id) as own:
        assert own.execute("send('a')").pending.call.name == "send"
    assert CALLS == [] and "'sned'" in caplog.text


def test_a_tool_that_hangs_is_given_up_by_the_timeout_an_interrupt_and_closing():
    began, release = threading.Semaphore(0), threading.Event()

    def hang():
        began.release()
        release.wait()

    def hang_until(stop):
        threads.start(lambda: began.acquire() and stop(), "test")
        return session.execute("hang()")

    with scripted(tools=[hang], limits=Limits(timeout=3))[0].session() as session:
        value(session, "kept = 1")
        cell = hang_until(lambda: None).cells[0]
        assert cell.status == "timeout" and "hang, whose outcome is unknown" in cell.error.message
        assert hang_until(session.interrupt).stop_reason == "interrupted"
        assert value(session, "kept") == "1"
        running = threads.start(lambda: session.execute("hang()"), "test")
        began.acquire()
    assert running.result().stop_reason == "interrupted"
    release.set()


def test_a_tool_sees_the_context_variables_of_whoever_runs_the_task():
    user = contextvars.ContextVar("user")

    def who():
        CALLS.append(user.get())

    agent, _ = scripted(*[py("who()"), "Done."] * 3, tools=[who])
    with agent.session() as session:
        ways = {"run": session.run, "stream": lambda task: list(session.stream(task))}
        ways["arun"] = lambda task: asyncio.run(session.arun(task))
        for name, run in ways.items():
            user.set(name)
            run("Go")
    assert CALLS == ["run", "stream", "arun"]
