"""ReAct: the model calls tools and reads their results, until it answers."""

from typing import Any, Literal

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from codeact.modes import reviews
from codeact.modes.context import TaskContext
from codeact.modes.prompts import templates
from codeact.modes.tool_loop import Loop, act, think


class State(Loop, total=False):
    #: Set by `auto` when the task lacks something that only the user knows.
    needs_person: bool
    answer: str | None
    details: dict[str, Any]


def begin(state: State, runtime: Runtime[TaskContext]) -> State:
    context = runtime.context
    context.open_question()
    if state.get("needs_person"):
        context.conversation.say(context.key("ask first"), templates.ASK_FIRST)
    return {}


def finish(state: State, runtime: Runtime[TaskContext]) -> State:
    """The node that accepts the answer or, with `verify`, has it checked first."""
    context, answer = runtime.context, state["said"] or ""
    if context.setup.verify:
        verified, details = reviews.verify(context, answer, state.get("details", {}))
        return {"answer": verified, "details": details}
    return {"answer": answer}


def next_node(state: State) -> Literal["think", "act", "finish"]:
    return "act" if state["calls_left"] else "think" if state["said"] is None else "finish"


def checked(state: State) -> Literal["think", "__end__"]:
    return "think" if state["answer"] is None else "__end__"


GRAPH = (
    StateGraph(State, context_schema=TaskContext)
    .add_node(begin)
    .add_node(think)
    .add_node(act)
    .add_node(finish)
)
GRAPH.add_edge(START, "begin").add_edge("begin", "think").add_conditional_edges("think", next_node)
GRAPH.add_conditional_edges("act", next_node, ["think", "act"]).add_conditional_edges("finish", checked)
