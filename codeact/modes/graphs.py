"""Finds the LangGraph graph of a mode, and runs it until it ends or waits for a person."""

import functools
import sys
from importlib import import_module
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import interrupt

from codeact.errors import CodeActError
from codeact.gate.interrupts import payload
from codeact.modes.context import TaskContext, Waiting
from codeact.options import Mode


def builder(mode: Mode) -> "StateGraph[Any, Any]":
    """The uncompiled graph of a mode."""
    graph: StateGraph[Any, Any] = import_module(f"codeact.modes.{mode}").GRAPH
    return graph


def run_graph(context: TaskContext) -> dict[str, Any]:
    """Run the task's graph from its last checkpoint, and return its final state. Raises `Waiting` at a request."""
    # The budget ends a task, so LangGraph's own limit on steps is lifted.
    thread = {"thread_id": context.log.session}
    config: RunnableConfig = {"configurable": thread, "recursion_limit": sys.maxsize}
    checkpoints = context.store.checkpoints
    graph = _compiled(context.task.mode).copy({"checkpointer": checkpoints})
    # The value that resumes the graph is ignored, since decisions are read from the store.
    context.suspend = lambda request: interrupt(payload(request))
    has_begun = checkpoints.get_tuple(config) is not None
    try:
        state = dict(graph.invoke(None if has_begun else {}, config, context=context))
    except CodeActError as error:
        # LangGraph adds a note with the node's name and id, which means nothing to a user.
        vars(error).pop("__notes__", None)
        raise
    if "__interrupt__" in state:
        raise Waiting
    return state


@functools.cache
def _compiled(mode: Mode) -> "CompiledStateGraph[Any, Any]":
    return builder(mode).compile(name=mode)
