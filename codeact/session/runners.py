"""Runners. A runner takes a task from where it stands until it ends or waits for a person.

The core has one for questions and one for the caller's own code. `codeact.analyst` adds attempts and replays.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import Context, copy_context

from pydantic_core import to_jsonable_python

from codeact.messages import Message
from codeact.models.model import Cancelled
from codeact.models.usage import Stop
from codeact.modes import answers
from codeact.modes.context import TaskContext, Waiting
from codeact.modes.own_code import run_own_code
from codeact.modes.tasks.results import TaskKind, TaskOutcome
from codeact.runtime.host_tools import keep_context_for_tools

#: Returns the outcome of a task. It may also raise `Waiting` or `Stop`, which `drive` turns into an outcome.
RunTask = Callable[[TaskContext], TaskOutcome]


def drive(run: RunTask, context: TaskContext) -> TaskOutcome:
    """Call a runner, and return how the task ended or that it is waiting."""
    try:
        with _callers_context() as variables:
            variables.run(keep_context_for_tools)
            return variables.run(run, context)
    except Waiting:
        return TaskOutcome(status="waiting")
    except Stop as stop:
        return answers.stopped(context, stop.reason)
    except Cancelled:
        return answers.stopped(context, "interrupted" if context.interrupted() else "seconds")


def run_question(context: TaskContext) -> TaskOutcome:
    """Answer a question with the graph of the task's mode."""
    # Imported here, so that tasks without a model never load LangGraph.
    from codeact.modes.graphs import run_graph

    try:
        state = run_graph(context)
    except Stop as stop:
        if stop.reason not in ("steps", "stall") or not (answer := context.hooks.fallback_answer()):
            raise
        ending = answers.conclude(context, answer, {})
        context.note(
            "unconcluded", Message("The model did not conclude, so the answer is what its code printed.")
        )
    else:
        ending = answers.conclude(context, state["answer"], state.get("details", {}))
    # If the output class is defined in another program, a structured answer is plain data.
    if context.output_class:
        return ending
    return ending.model_copy(update={"value": to_jsonable_python(ending.value)})


CORE_RUNNERS: Mapping[TaskKind, RunTask] = {"question": run_question, "own_code": run_own_code}


@contextmanager
def _callers_context() -> Iterator[Context]:
    """A copy of the caller's context variables.

    It keeps the caller's LangChain callbacks, tags and values, but not the settings that would make a graph that
    runs in it a subgraph of the caller's.
    """
    # A program that has not imported LangChain has no such settings, and importing it is slow.
    if "langchain_core" not in sys.modules:
        yield copy_context()
        return
    from langchain_core.runnables import RunnableConfig, ensure_config
    from langchain_core.runnables.config import set_config_context

    config = ensure_config()
    own = {k: v for k, v in config["configurable"].items() if not k.startswith(("__", "checkpoint_"))}
    kept = RunnableConfig(
        callbacks=config["callbacks"], tags=config["tags"], metadata=config["metadata"], configurable=own
    )
    with set_config_context(kept) as variables:
        yield variables
