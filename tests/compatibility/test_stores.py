"""Each release's stored sessions can be opened, continued and undone. Only the public interface is used."""

import json

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from codeact import Agent, forget_batch
from tests.compatibility import program
from tests.compatibility.program import MODES, READ, SALES, SHORTENED, WRITE, agent_saying, python, thread
from tests.scripting import delete_session, files_holding

AFTERWARDS = {mode: after for mode, (_, after) in MODES.items()}
AFTERWARDS |= {name: ["Over."] for name in ("reviewed", "unrehearsed", "held")}


def value(session, code):
    (cell,) = session.execute(code).cells
    assert cell.status == "ok", cell.error
    return cell.value


def heard(model):
    return "\n".join(message.text for call in model.calls for message in call)


def decide(kind, **more):
    return Command(resume={"decisions": [{"type": kind, **more}]})


@pytest.fixture
def saver(stored, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "own-checkpoints.db")) as saver:
        yield saver


def test_sessions_and_cards_are_listed(stored):
    agent = Agent()
    listed = {info.id: info for info in agent.sessions()}
    assert listed.keys() >= set(stored.values())
    idle = {name for name, id in stored.items() if not listed[id].waiting}
    assert idle - {"table", "mount"} == {"decided", "cut short", "variables"}
    assert listed[stored["plan"]].title == "Drop the last row"
    cards = {request.session_id: request for request in agent.approvals() if not request.batch}
    assert cards.keys() == {id for name, id in stored.items() if name not in idle}
    for name in (*MODES, "reviewed", "held"):
        assert [(e.path, e.kind) for e in cards[stored[name]].effects] == [("sales.csv", "modified")]
        assert "south,20" in str(cards[stored[name]])
    assert cards[stored["reviewed"]].review.reason == "It drops one row."
    assert [finding.kind for finding in cards[stored["unrehearsed"]].findings] == ["overwrite"]
    assert [request.batch for request in agent.approvals() if request.batch] == ["sweep"] * 3


@pytest.mark.parametrize("name", AFTERWARDS)
def test_a_request_is_approved_and_undone(stored, name):
    agent, model = agent_saying(*AFTERWARDS[name])
    with agent.open(stored[name]) as session:
        assert session.read("sales.csv") == SALES
        code = session.pending.code
        result = session.approve(session.pending.id)
        if name == "unrehearsed" and result.pending:
            # The stored card showed no change, so the gate may ask again about the real change.
            result = session.approve(result.pending.id)
        assert result.status == "done" and [cell.code for cell in result.cells] == [READ, code]
        assert name == "reflect" or result.answer == "Over."
        assert len(model.calls) == len(AFTERWARDS[name]) and "Drop the last row" in heard(model)
        assert session.read("sales.csv") == SHORTENED
        assert session.undo().code == code
        assert value(session, "len(rows), len(open('sales.csv').readlines())") == "(3, 3)"


@pytest.mark.parametrize("name", AFTERWARDS)
def test_a_request_is_rejected(stored, name):
    agent, model = agent_saying(*AFTERWARDS[name])
    with agent.open(stored[name]) as session:
        result = session.reject(session.pending.id, "Finance needs it.")
        assert result.status == "done" and [cell.code for cell in result.cells] == [READ]
        assert "Finance needs it." in heard(model)
        assert session.read("sales.csv") == SALES


def test_a_request_is_edited(stored):
    with agent_saying("Over.")[0].open(stored["codeact"]) as session:
        result = session.edit(session.pending.id, "print(rows[-1])")
        assert (result.answer, result.cells[-1].stdout.strip()) == ("Over.", "south,20")


def test_a_recorded_decision_is_acted_on_and_the_past_is_there(stored, tmp_path):
    with agent_saying("Over.")[0].open(stored["decided"]) as session:
        assert [entry.event for entry in session.audit()] == ["committed", "asked", "decided"]
        assert session.audit()[-1].by == "finance"
        task, *events = session.history()
        assert task.text == "Drop the last row"
        assert [event.cell.stdout for event in events if event.type == "cell"] == ["3\n"]
        assert session.wait(0).answer == "Over." and session.read("sales.csv") == SHORTENED
        cells = json.loads(session.to_notebook(tmp_path / "past.ipynb").read_text())["cells"]
        assert {READ, WRITE} <= {"".join(cell["source"]) for cell in cells}


def test_a_task_that_was_cut_short_goes_on(stored):
    with agent_saying("There are 3.")[0].open(stored["cut short"]) as session:
        result = session.wait(0)
        assert (result.answer, [cell.code for cell in result.cells]) == ("There are 3.", [READ])


def test_a_plan_is_approved(stored):
    agent, model = agent_saying(python(READ), "Counted.", "Reported.", "Over.")
    with agent.open(stored["plan approval"]) as session:
        assert session.pending.kind == "plan" and "Report" in session.pending.code
        result = session.approve(session.pending.id)
        assert (result.answer, len(result.details["steps"]), len(model.calls)) == ("Over.", 2, 4)


def test_a_plan_is_rejected(stored):
    with agent_saying()[0].open(stored["plan approval"]) as session:
        assert session.reject(session.pending.id).stop_reason == "rejected"


def test_a_question_is_answered(stored):
    agent, model = agent_saying("Over.")
    with agent.open(stored["question"]) as session:
        assert session.pending.question == "Which region?"
        assert session.respond(session.pending.id, "The far west").answer == "Over."
        assert "The far west" in heard(model)


@pytest.mark.parametrize(("answer", "made"), [("approve", ["send finance Report 7"]), ("reject", [])])
def test_a_call_of_a_host_tool_is_decided_and_the_call_before_it_is_not_repeated(stored, answer, made):
    calls = []
    with agent_saying("Over.", tools=program.host_tools(calls, 8))[0].open(stored["tool"]) as session:
        assert session.pending.call.arguments == {"to": "finance", "text": "Report 7"}
        assert getattr(session, answer)(session.pending.id).answer == "Over."
        assert session.execute("send('sales', 'Hello')").pending
    assert calls == made


def test_code_that_names_a_guarded_tool_is_approved_and_the_call_still_asks(stored):
    calls = []
    with agent_saying("Over.", tools=program.host_tools(calls, 8))[0].open(
        stored["code with a tool"]
    ) as session:
        request = session.approve(session.pending.id).pending
        assert (request.call.name, calls) == ("send", ["take_number"])
        assert session.approve(request.id).answer == "Over."
    assert calls == ["take_number", "send finance Report 8"]


def test_variables_come_back_also_in_a_fork_and_after_an_undo(stored):
    with agent_saying(tools=program.host_tools([], 8))[0].open(stored["variables"]) as session:
        assert session.variables.keys() >= {"frame", "scaled", "numbering"}
        with session.fork() as fork:
            assert value(fork, "scaled('amount'), numbering(), box.size") == "(120, 8, 5)"
            assert (
                value(fork, "frame.day.dt.day.tolist(), frame['城市'].tolist()")
                == "([31, 29], ['北京', '上海'])"
            )
            assert value(fork, "view[:] = 1\nlen(large), int(large.sum())") == "(300000, 10)"
        assert session.undo().code == "rate = 4"
        assert value(session, "scaled('amount')") == "90"


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_session_on_a_folder_writes_to_it_and_undoes(stored, tmp_path, answer):
    folder = tmp_path / "folder"

    def files():
        return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    note, count = {"备注.txt": "草稿".encode()}, {"out/count.txt": b"3"}
    with Agent().open(stored["folder"]) as session:
        assert session.folder == folder
        assert getattr(session, answer)(session.pending.id).status == "done"
        if answer == "approve":
            assert files() == {"sales.csv": SHORTENED, **count}
            session.undo()
        assert files() == {"sales.csv": SHORTENED, **count, **note}
        session.undo()
        assert files() == {"sales.csv": SALES, **count, **note}
        session.undo()
        assert files() == {"sales.csv": SALES, **note}


@pytest.mark.parametrize(
    ("answer", "content"), [("approve", SHORTENED), ("reject", SALES)], ids=["yes", "no"]
)
def test_a_thread_of_the_agents_graph_is_resumed(stored, answer, content):
    agent, _ = agent_saying("Over.", python("len(rows)"), "Again.")
    (waiting,) = agent.graph.get_state(thread("graph")).interrupts
    assert waiting.value["action_requests"][0]["args"] == {"code": WRITE}
    said = [message.text for message in agent.graph.invoke(decide(answer), thread("graph"))["messages"]]
    assert said == ["Greet the zebra", "Hello.", "Drop the last row", "Over."]
    assert agent.graph.invoke({"messages": ["More"]}, thread("graph"))["codeact_session"] == stored["graph"]
    with agent.open(stored["graph"]) as session:
        assert session.read("sales.csv") == content


def test_the_agent_is_resumed_as_a_node_of_the_users_graph(saver):
    agent, model = agent_saying("Over.")
    state = program.graph_with_agent(agent, saver).invoke(decide("approve"), thread("graph as a node"))
    assert [message.text for message in state["messages"]] == ["Run it", "Over."]
    assert "256" in model.calls[0][-1].text


@pytest.mark.parametrize(
    ("answer", "content"), [("approve", SALES), ("reject", SHORTENED)], ids=["yes", "no"]
)
def test_the_tool_is_resumed_in_the_users_graph_and_repeats_no_call(stored, saver, answer, content):
    with Agent().open(stored["tool in a graph"]) as session:
        state = program.graph_with_tool(session, saver).invoke(decide(answer), thread("tool in a graph"))
        assert "__interrupt__" not in state and state["messages"][0].text.endswith("4")
        assert (session.read("sales.csv"), value(session, "len(rows)")) == (content, "4")


@pytest.mark.parametrize("answer", ["approve", "reject"])
def test_a_parked_batch_goes_on_and_runs_no_finished_job_again(stored, tmp_path, answer):
    calls, sales = [], tmp_path / "sales.csv"
    sales.write_bytes(SALES)
    agent, model = agent_saying("Over.", critic=False, tools=program.host_tools(calls, 8))
    cards = [request.id for request in agent.approvals() if request.batch]
    assert {r.pending.id for r in program.run_jobs(agent, sales).values() if r.pending} == set(cards)
    for card in cards:
        getattr(agent, answer)(card)
    results = program.run_jobs(agent, sales)
    finished, failed, task = results.pop("finished"), results.pop("failed"), results.pop("task")
    assert (finished.value, dict(finished.files), calls) == (7, {"made.txt": b"made"}, [])
    assert failed.error.name == "ZeroDivisionError"
    assert (task.status, task.answer, len(model.calls)) == ("ok", "Over.", 1)
    if answer == "approve":
        assert task.files["sales.csv"] == SHORTENED
        made = [(result.status, result.value, result.files["sales.csv"]) for result in results.values()]
        assert made == [("ok", n, str(n).encode()) for n in (1, 2, 3, 4)]
    else:
        assert [(result.status, dict(result.files)) for result in results.values()] == [("rejected", {})] * 4
    assert not [request for request in agent.approvals() if request.batch]


def test_a_batch_is_forgotten_and_the_sessions_keep_their_files(stored):
    forget_batch("sweep")
    assert not [request for request in Agent().approvals() if request.batch]
    with Agent().open(stored["codeact"]) as session:
        assert session.read("sales.csv") == SALES


def test_a_thread_of_the_agents_graph_is_erased_with_its_session(stored, home):
    assert files_holding(home, "zebra")
    delete_session(stored["graph"])
    assert files_holding(home, "zebra") == []
