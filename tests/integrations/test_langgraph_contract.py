"""What the LangGraph adapter and the checkpointer assume of LangGraph. No sandbox is involved."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt

from codeact import Agent
from codeact.session.langgraph_adapter import current_place, node_start_time

THREAD = {"configurable": {"thread_id": 1}}


class State(TypedDict):
    said: Annotated[list, operator.add]


def graph_of(*nodes, checkpointer=None, **options):
    graph = StateGraph(State)
    for number, node in enumerate(nodes):
        graph.add_node(f"n{number}", node, **options).add_edge(START, f"n{number}")
    return graph.compile(checkpointer=checkpointer)


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def invoke(request):
    return lambda graph, *given: asyncio.run(graph.ainvoke(*given)) if request.param else graph.invoke(*given)


def test_a_node_has_a_place_only_if_it_can_be_resumed(invoke):
    places = []
    inner = graph_of(lambda state: places.append(current_place()))
    assert current_place() is None
    invoke(inner, {}, THREAD)
    invoke(graph_of(inner), {}, THREAD)
    assert places == [None, None]
    invoke(graph_of(inner, inner, checkpointer=InMemorySaver()), {}, THREAD)
    one, other = places[2:]
    assert one.node != other.node and one.step == other.step != "" and one.thread == other.thread == "1"


def test_a_resume_starts_a_node_again_in_the_same_place_and_a_retry_does_not(invoke):
    starts, places = [], []

    def node(state):
        starts.append(node_start_time())
        places.append(current_place())
        if len(starts) == 1:
            raise ConnectionError
        interrupt("Well?")

    retry = RetryPolicy(initial_interval=0, jitter=False)
    graph = graph_of(node, checkpointer=InMemorySaver(), retry_policy=retry)
    for given in ({}, Command(resume="Yes"), {}):
        invoke(graph, given, THREAD)
    assert starts[0] == starts[1] != starts[2]
    assert places[0] == places[1] == places[2] and places[3].step != places[0].step


def test_the_checkpointer_resumes_graphs_as_langgraphs_own_does(invoke):
    def conversation(checkpointer):
        ran = []
        inner = graph_of(lambda state: {"said": [interrupt("First?"), interrupt("Second?")]})
        graph = graph_of(inner, lambda state: ran.append(1) or {"said": ["x"]}, checkpointer=checkpointer)
        seen = []
        for given in ({}, Command(resume="a"), Command(resume="b"), {"said": ["again"]}):
            invoke(graph, given, THREAD)
            state = graph.get_state(THREAD)
            seen.append(
                (state.values, state.next, [i.value for i in state.interrupts], state.metadata["step"])
            )
        return seen, len(ran)

    ours = Agent().graph.checkpointer
    assert conversation(ours) == conversation(InMemorySaver())
    assert len([*ours.list(THREAD)]) == 2, "the latest of the graph, and of the one that waits inside it"
