"""`agent.graph`, by itself and inside a user's graph, with LangChain's format for decisions."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from codeact import Policy
from tests.scripting import heard, last_heard, py, scripted

ALWAYS = Policy(ask="always", rehearse=False)
THREAD = {"configurable": {"thread_id": "one"}}
TASK = {"messages": [("user", "Go")]}


def decide(kind, **more):
    return Command(resume={"decisions": [{"type": kind, **more}]})


def asked(state):
    (interrupt,) = state["__interrupt__"]
    (action,) = interrupt.value["action_requests"]
    return action


def inside(agent, checkpointer):
    graph = StateGraph(MessagesState).add_node("analyst", agent.graph).add_edge(START, "analyst")
    return graph.compile(checkpointer=checkpointer)


@pytest.mark.parametrize("nested", [False, True])
def test_each_kind_of_decision(nested):
    agent, model = scripted(py("print('one')"), py("print('two')"), "Done.", policy=ALWAYS)
    graph = inside(agent, InMemorySaver()) if nested else agent.graph
    assert asked(graph.invoke(TASK, THREAD))["args"] == {"code": "print('one')"}
    assert asked(graph.invoke(decide("reject", message="Not that."), THREAD))["args"] == {
        "code": "print('two')"
    }
    edit = decide("edit", edited_action={"name": "run_python", "args": {"code": "print(6 * 7)"}})
    assert asked(graph.invoke(edit, THREAD))["args"] == {"code": "print(6 * 7)"}
    assert [message.text for message in graph.invoke(decide("approve"), THREAD)["messages"]] == [
        "Go",
        "Done.",
    ]
    assert "Not that." in last_heard(model, 1) and "42" in last_heard(model)


def test_anything_but_one_decision_is_asked_again():
    agent, model = scripted(py("1"), policy=ALWAYS)
    agent.graph.invoke(TASK, THREAD)
    two = {"decisions": [{"type": "approve"}] * 2}
    for answer in (True, "approve", {"decisions": []}, two, {"decisions": [{"type": "edit"}]}):
        assert "Resume with" in asked(agent.graph.invoke(Command(resume=answer), THREAD))["description"]
    assert len(model.calls) == len(agent.approvals()) == 1


def test_an_answer_that_comes_second_goes_to_no_other_request():
    agent, _ = scripted(py("1"), py("2"), policy=ALWAYS)
    agent.graph.invoke(TASK, THREAD)
    (request,) = agent.approvals()
    with agent.open(request.session_id) as session:
        second = session.reject(request.id).pending
    assert asked(agent.graph.invoke(decide("approve"), THREAD))["args"] == {"code": "2"}
    assert agent.approvals() == [second]


def test_a_new_message_takes_the_place_of_a_request_and_the_thread_remembers():
    agent, model = scripted(py("'zebra'"), "Hello.", policy=ALWAYS)
    agent.graph.invoke(TASK, THREAD)
    assert agent.graph.invoke({"messages": ["Greet me"]}, THREAD)["messages"][-1].text == "Hello."
    assert agent.approvals() == [] and "zebra" in heard(model)


def test_it_runs_with_no_thread_no_checkpointer_and_asynchronously():
    agent, _ = scripted(*["Hello."] * 4)
    states = [
        agent.graph.invoke(TASK),
        inside(agent, None).invoke(TASK),
        asyncio.run(agent.graph.ainvoke(TASK)),
        asyncio.run(inside(agent, InMemorySaver()).ainvoke(TASK, THREAD)),
    ]
    assert [[message.text for message in state["messages"]] for state in states] == [["Go", "Hello."]] * 4
