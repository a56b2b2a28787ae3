"""Plan: one plan, made once, carried out step by step, and then the answer."""

from typing import Literal

from langgraph.graph import END

from codeact.modes.planning import State, skeleton


def onward(state: State) -> Literal["think", "begin_step", "conclude"]:
    return "think" if state["said"] is None else "begin_step" if state["todo"] else "conclude"


GRAPH = skeleton().add_conditional_edges("end_step", onward).add_edge("conclude", END)
