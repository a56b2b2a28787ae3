"""The agent's modes, each a small LangGraph graph that leaves `answer`, and perhaps `details`, in its state."""

from importlib import import_module
from typing import Any, Literal

from langgraph.graph import StateGraph

from codeact.tasks.config import Mode


def builder(mode: Mode | Literal["replay"] | None) -> "StateGraph[Any, Any]":
    """The uncompiled graph of a mode, of a replay or, for None, the graph that runs the caller's own code."""
    graph: StateGraph[Any, Any] = import_module(f"{__name__}.{mode or 'own_code'}").GRAPH
    return graph
