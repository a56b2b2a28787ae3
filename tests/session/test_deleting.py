"""Deleting a session erases what was said in it, from the files' bytes too."""

from contextlib import suppress

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from codeact import ModelError, Policy
from tests.scripting import delete_session, files_holding, py, scripted

ONE, OTHER = ({"configurable": {"thread_id": name}} for name in ("one", "other"))
LONG = "The zebra earns more. " * 500


@pytest.mark.parametrize("reply", [LONG, py("1"), ModelError("It is down.")], ids=["done", "waits", "failed"])
@pytest.mark.parametrize("config", [ONE, None], ids=["thread", "no thread"])
def test_the_messages_of_the_agents_graph_go_with_the_session(home, reply, config):
    agent, _ = scripted(reply, "Hello.", policy=Policy(ask="always", rehearse=False))
    with suppress(ModelError):
        agent.graph.invoke({"messages": [LONG]}, config)
    (session,) = agent.sessions()
    agent.graph.invoke({"messages": [f"Greet {session.id}"]}, OTHER)
    assert files_holding(home, "zebra")

    delete_session(session.id)
    assert files_holding(home, "zebra") == []
    assert agent.graph.get_state(ONE).values == {}
    assert agent.graph.get_state(OTHER).values["messages"][-1].text == "Hello."


def test_the_thread_starts_afresh_afterwards():
    agent, _ = scripted("Hello.", "Again.")
    delete_session(agent.graph.invoke({"messages": ["First"]}, ONE)["codeact_session"])
    said = agent.graph.invoke({"messages": ["Second"]}, ONE)["messages"]
    assert [message.text for message in said] == ["Second", "Again."]


def test_a_thread_of_the_same_name_in_the_users_graph_is_another_thread():
    agent, _ = scripted("Hello.", "Again.")
    agent.graph.invoke({"messages": ["First"]}, ONE)
    outer = StateGraph(MessagesState).add_node("analyst", agent.graph).add_edge(START, "analyst")
    outer.compile(checkpointer=InMemorySaver()).invoke({"messages": ["Second"]}, ONE)
    delete_session(next(session.id for session in agent.sessions() if session.title == "Second"))
    assert agent.graph.get_state(ONE).values["messages"][-1].text == "Hello."


def test_a_plan_goes_with_the_session(home):
    agent, _ = scripted("1. Count the zebra\n2. Report", mode="plan", approve_plan=True)
    result = agent.run(LONG)
    assert files_holding(home, "zebra")
    delete_session(result.session_id)
    assert files_holding(home, "zebra") == []
