"""Replan: after each step the planner gives the answer, or the steps that are still needed."""

from typing import Literal

from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.graph import END
from langgraph.runtime import Runtime

from codeact.modes import background
from codeact.modes.context import Work
from codeact.modes.planning import State, ending, finished, planned, show, skeleton
from codeact.parsing.plans import Revision, numbered
from codeact.prompts import templates
from codeact.prompts.conversation import Message


def replan(state: State, runtime: Runtime[Work]) -> State:
    work, todo, name = runtime.context, state["todo"], f"replan {len(state['done'])}"
    if todo and work.setup.run_all_steps:
        return {}
    revision = _revision(work, name, state)
    if revision is None:
        work.note(f"{name}/note", "The planner's reply was unreadable, so the plan stands.")
        return {}
    done = [step for step, _ in state["done"]]
    # A planner often restates the plan from its start.
    steps = revision.steps[len(done) :] if revision.steps[: len(done)] == done else revision.steps
    if not steps:
        if todo:
            show(work, f"{name}/shown", state, "skipped")
        if not revision.answer.strip():
            return {"todo": []}
        work.conversation.add(
            work.key("answer"), Message(role="assistant", text=revision.answer, kind="answer")
        )
        return ending(state, revision.answer)
    if steps != todo:
        show(work, f"{name}/shown", {"done": state["done"], "todo": steps})
    approved = not work.setup.approve_plan or set(steps) <= set(todo)
    return {"todo": steps, "version": state["version"] + 1, "approved": approved}


def stepped(state: State) -> Literal["think", "replan"]:
    return "think" if state["said"] is None else "replan"


def onward(state: State) -> Literal["approve", "begin_step", "conclude", "__end__"]:
    return "__end__" if "answer" in state else planned(state) if state["todo"] else "conclude"


def _revision(work: Work, name: str, state: State) -> Revision | None:
    todo = f"Steps left:\n{numbered(state['todo'])}" if state["todo"] else "No steps are left."
    case = "\n\n".join((background.situation(work), finished(work, state), todo))
    system = templates.system(templates.REPLANNER, (), work.setup.instructions)
    work.status("Revising the plan")
    return work.ask_for(name, Revision, [SystemMessage(system), HumanMessage(case)], work.crew.planner)


GRAPH = skeleton().add_node(replan).add_conditional_edges("end_step", stepped)
GRAPH.add_conditional_edges("replan", onward).add_edge("conclude", END)
