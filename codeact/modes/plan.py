"""Plan: one plan, made once, carried out step by step, and then the answer."""

from typing import Literal

from langgraph.graph import END

from codeact.modes.planning import State, base_graph


def next_node(state: State) -> Literal["think", "begin_step", "conclude"]:
    return "think" if state["said"] is None else "begin_step" if state["todo"] else "conclude"


GRAPH = base_graph().add_conditional_edges("end_step", next_node).add_edge("conclude", END)
