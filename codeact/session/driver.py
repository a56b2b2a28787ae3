"""Runs a task's graph, from the start or from where it stood, until it ends or waits for a person."""

import functools
import sys
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import set_config_context
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from codeact.errors import CodeActError
from codeact.messages import Message
from codeact.models.model import Cancelled
from codeact.models.usage import Stop
from codeact.modes import answers, graphs
from codeact.modes.answers import conclude
from codeact.modes.context import TaskContext
from codeact.modes.prompts.conversation import PromptMessage
from codeact.modes.tasks.config import Mode
from codeact.modes.tasks.results import TaskOutcome
from codeact.runtime.cell import clip
from codeact.runtime.host_tools import keep_context_for_tools
from codeact.store.states import Outcome
from codeact.store.store import Store

_PARTIAL_CHARACTERS = 4000


@functools.cache
def _compiled(mode: Mode | Literal["replay"] | None) -> "CompiledStateGraph[Any, Any]":
    return graphs.builder(mode).compile(name=mode or "execute")


def drive(context: TaskContext, store: Store, output: type[BaseModel] | None) -> TaskOutcome:
    """Run the graph of the task's mode, and say how it ended."""
    try:
        with set_config_context(_callers_config()) as variables:
            variables.run(keep_context_for_tools)
            state = variables.run(_invoke, context, store)
        if "__interrupt__" in state:
            return TaskOutcome(status="waiting")
        ending = conclude(context, state, output)
        # Without its class, which another program has, a structured answer is plain data.
        return ending if output else ending.model_copy(update={"value": to_jsonable_python(ending.value)})
    except Stop as stop:
        if stop.reason in ("steps", "stall") and (value := answers.unconcluded_value(context)):
            context.note(
                "unconcluded", Message("The model did not conclude, so the answer is what its code printed.")
            )
            return conclude(context, {"answer": value}, None)
        return _stopped(context, stop.reason)
    except Cancelled:
        return _stopped(context, "interrupted" if context.interrupted() else "seconds")
    except CodeActError as error:
        # LangGraph notes the node and its id on the way out, which tell a user nothing.
        vars(error).pop("__notes__", None)
        raise


def _callers_config() -> RunnableConfig:
    """The caller's callbacks, tags and own values, without what would make this a subgraph of theirs."""
    config = ensure_config()
    own = {k: v for k, v in config["configurable"].items() if not k.startswith(("__", "checkpoint_"))}
    return RunnableConfig(
        callbacks=config["callbacks"], tags=config["tags"], metadata=config["metadata"], configurable=own
    )


def _invoke(context: TaskContext, store: Store) -> dict[str, Any]:
    # The budget ends a task, so LangGraph's own limit must never.
    thread = {"thread_id": context.log.session}
    config: RunnableConfig = {"configurable": thread, "recursion_limit": sys.maxsize}
    graph = _compiled("replay" if context.task.replay else context.task.mode)
    if not context.task.mode:
        # One node has no position worth saving.
        return dict(graph.invoke({}, config, context=context))
    graph = graph.copy({"checkpointer": store.checkpoints})
    begun = store.checkpoints.get_tuple(config) is not None
    return dict(graph.invoke(None if begun else {}, config, context=context))


def _stopped(context: TaskContext, reason: str) -> TaskOutcome:
    """The outcome of a stopped task. Its answer is the partial work: the model's last answer, or the last output."""
    outcomes = context.log.latest("outcome", Outcome, 10, after=context.task.key)
    printed = [o.cell.text for o in outcomes if o.cell and o.cell.status == "ok" and o.cell.text.strip()]
    said = [
        m.text
        for m in context.log.latest("message", PromptMessage, 3, after=context.task.key)
        if m.kind == "answer"
    ]
    partial = answers.partial_answer(context) or next(iter(said + printed), "").strip()
    return TaskOutcome(
        status="stopped", stop_reason=reason, answer=clip(partial, _PARTIAL_CHARACTERS) or None
    )
