"""The graph for the caller's own code: one cell through the gate. The model is told with the next task."""

from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from codeact.modes.context import TaskContext
from codeact.modes.prompts.templates import observe
from codeact.runtime.cell import clip
from codeact.text import fenced

_TOLD_CHARACTERS, _TOLD_TOKENS = 2000, 300


class State(TypedDict, total=False):
    answer: str


def act(state: State, runtime: Runtime[TaskContext]) -> State:
    context = runtime.context
    context.reload_changed_tables()
    outcome = context.execute("cell", context.task.text, revisable=False)
    if not outcome.cell:
        return {"answer": outcome.message}
    observation = observe(outcome.model_copy(update={"edited": False}), _TOLD_TOKENS)
    code = fenced(clip(outcome.code, _TOLD_CHARACTERS), "python")
    context.conversation.say(context.key("told"), f"The user ran:\n{code}\n{observation}", "task")
    if outcome.cell.status in ("interrupted", "timeout"):
        context.check()
    return {"answer": outcome.cell.text.rstrip("\n")}


GRAPH = StateGraph(State, context_schema=TaskContext).add_node(act).add_edge(START, "act")
