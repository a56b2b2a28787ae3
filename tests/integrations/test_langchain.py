"""The tool, alone, in LangChain's agent and in a graph of the user's own."""

import asyncio
import itertools

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from codeact import Agent, Policy
from codeact.integrations.langchain import python_tool
from codeact.testing import ScriptedModel

FLAGGED = "import os; os.system('true'); n += 10; n"
THREAD = {"configurable": {"thread_id": "1"}}
_ids = itertools.count()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    agent = Agent(critic=False, policy=Policy(rehearse=False), home=tmp_path_factory.mktemp("store"))
    with agent.session() as session:
        yield agent, session


@pytest.fixture
def agent(shared):
    return shared[0]


@pytest.fixture
def session(shared):
    shared[1].cancel()
    shared[1].execute("n = 0")
    return shared[1]


def calling(*codes):
    calls = [{"name": "run_python", "args": {"code": code}, "id": f"c{next(_ids)}"} for code in codes]
    return AIMessage("", tool_calls=calls)


def decide(kind, **more):
    return Command(resume={"decisions": [{"type": kind, **more}]})


def asked(state):
    [waiting] = state["__interrupt__"]
    [action] = waiting.value["action_requests"]
    return action


def test_in_an_agent_a_request_is_an_interrupt(session):
    model = ScriptedModel([calling(FLAGGED), calling(FLAGGED + " "), "Done."])
    graph = create_agent(model, [python_tool(session)], checkpointer=InMemorySaver())
    assert asked(graph.invoke({"messages": ["Go"]}, THREAD))["args"] == {"code": FLAGGED}
    assert "Resume with" in asked(graph.invoke(Command(resume="yes"), THREAD))["description"]
    edit = {"name": "run_python", "args": {"code": FLAGGED.replace("10", "5")}}
    assert asked(graph.invoke(decide("edit", edited_action=edit), THREAD))["args"] == edit["args"]
    assert asked(asyncio.run(graph.ainvoke(decide("approve"), THREAD)))["args"] == {"code": FLAGGED + " "}
    _, _, ran, _, refused, _ = graph.invoke(decide("reject", message="Enough"), THREAD)["messages"]
    assert ran.text.startswith("The user edited") and ran.text.endswith("Output:\n5")
    assert (ran.status, ran.artifact["code"]) == ("success", edit["args"]["code"])
    assert refused.status == "error" and "Enough" in refused.text
    assert session.execute("n").answer == "5"


def test_a_replayed_node_repeats_nothing_and_no_answer_goes_to_another_request(agent, session):
    def build():
        tool = python_tool(session)

        def node(state):
            said = [tool.invoke(code) for code in ("n += 1; n", "n += 1; n", FLAGGED)]
            said.append(interrupt({"action_requests": ["the node's own"]})["decisions"][0]["type"])
            return {"messages": [*said, tool.invoke(FLAGGED), tool.invoke(FLAGGED)]}

        return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(checkpointer=saver)

    saver = InMemorySaver()
    build().invoke({"messages": []}, THREAD)
    assert asked(build().invoke(decide("approve"), THREAD)) == "the node's own"
    assert asked(build().invoke(decide("respond"), THREAD))["args"] == {"code": FLAGGED}
    # The inbox decides first, so the graph's approval is unused. It must not be applied to the last call.
    agent.approve(session.pending.id)
    assert asked(build().invoke(decide("approve"), THREAD))["args"] == {"code": FLAGGED}
    *said, last = [message.text for message in build().invoke(decide("reject"), THREAD)["messages"]]
    assert [text.removeprefix("Output:\n") for text in said] == ["1", "2", "12", "respond", "22"]
    assert "rejected" in last and session.execute("n").answer == "22"


def test_new_input_withdraws_an_interrupt_but_a_call_beside_it_does_not(agent, session):
    model = ScriptedModel([calling(FLAGGED, FLAGGED + " "), calling("n"), "Done."])
    graph = create_agent(model, [python_tool(session)], checkpointer=InMemorySaver())
    action = asked(graph.invoke({"messages": ["Go"]}, THREAD))
    assert [request.code for request in agent.approvals()] == [action["args"]["code"]]
    assert graph.invoke({"messages": ["Never mind"]}, THREAD)["messages"][-2].text == "Output:\n0"
    assert not agent.approvals()


def test_with_no_graph_to_resume_it_waits_in_the_inbox(agent, session, caplog):
    graph = create_agent(ScriptedModel([calling(FLAGGED), "Done."]), [python_tool(session, wait=0.01)])
    assert "nobody answered" in graph.invoke({"messages": ["Go"]})["messages"][-2].text
    assert "codeact approve" in caplog.text and not agent.approvals()

    async def approve_meanwhile():
        running = asyncio.create_task(python_tool(session).ainvoke({"code": FLAGGED}))
        while not (agent.approvals() or running.done()):
            await asyncio.sleep(0.02)
        agent.approve(agent.approvals()[0].id)
        return await running

    assert asyncio.run(approve_meanwhile()) == "Output:\n10"
