"""Finds the LangGraph graph of a mode."""

from importlib import import_module
from typing import Any, Literal

from langgraph.graph import StateGraph

from codeact.modes.tasks.config import Mode


def builder(mode: Mode | Literal["replay"] | None) -> "StateGraph[Any, Any]":
    """The uncompiled graph of a mode, of a replay or, for None, the graph that runs the caller's own code."""
    module = "codeact.analyst.recipes.replay" if mode == "replay" else f"codeact.modes.{mode or 'own_code'}"
    graph: StateGraph[Any, Any] = import_module(module).GRAPH
    return graph
