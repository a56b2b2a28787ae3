"""CodeAct: the model writes Python and reads what it printed, until it answers in words."""

from typing import Any, Literal, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

from codeact.models.model import Completion
from codeact.modes import reviews
from codeact.modes.answers import unworked
from codeact.modes.context import Work
from codeact.parsing.replies import parse_reply
from codeact.prompts import templates
from codeact.prompts.conversation import Message


class State(TypedDict, total=False):
    turn: int
    #: The reply's cells that have yet to pass the gate.
    cells: list[str]
    answer: str | None
    sent_back: bool
    details: dict[str, Any]


def think(state: State, runtime: Runtime[Work]) -> State:
    work, turn = runtime.context, state.get("turn", 0) + 1
    work.conversation.say(work.key("task"), work.opening, "task")
    base = (
        templates.CODEACT if work.keeper.policy.ask == "never" else f"{templates.CODEACT} {templates.ASKING}"
    )
    system = templates.system(base, work.own_tools, work.setup.instructions)
    reply = work.think(f"reply {turn}", system, _read)
    if reply.kind == "malformed":
        work.conversation.say(work.key(f"malformed {turn}"), templates.MALFORMED, "observation")
        work.meter.observe(f"malformed {turn}", reply.text, templates.MALFORMED)
    elif reply.kind == "answer" and not state.get("sent_back") and _guessed(work, turn, reply.text):
        work.conversation.say(work.key("unworked"), templates.UNWORKED)
        return {"turn": turn, "sent_back": True}
    elif reply.kind == "answer" and work.setup.verify:
        answer, details = reviews.verify(work, reply.text, state.get("details", {}))
        return {"turn": turn, "answer": answer, "details": details}
    return {
        "turn": turn,
        "cells": list(reply.cells),
        "answer": reply.text if reply.kind == "answer" else None,
    }


def act(state: State, runtime: Runtime[Work]) -> State:
    work, (code, *later) = runtime.context, state["cells"]
    name = f"cell {state['turn']}.{len(later)}"
    outcome = work.act(name, code)
    if not outcome.cell or outcome.cell.status != "ok":
        work.report(name, outcome, more=templates.SKIPPED if later else "")
        return {"cells": []}
    work.report(name, outcome, more="" if later else templates.conclusion(work.task.text, outcome.cell))
    return {"cells": later}


def onward(state: State) -> Literal["think", "act", "__end__"]:
    return "act" if state.get("cells") else "think" if state.get("answer") is None else "__end__"


def _guessed(work: Work, turn: int, answer: str) -> bool:
    return work.once(f"guessed {turn}", lambda: unworked(work, answer))


def _read(completion: Completion) -> Message:
    reply = parse_reply(completion.text, cut_off=completion.cut_off)
    return Message(role="assistant", text=reply.text, kind=reply.kind, cells=tuple(reply.cells))


GRAPH = StateGraph(State, context_schema=Work).add_node(think).add_node(act).add_edge(START, "think")
GRAPH.add_conditional_edges("think", onward).add_conditional_edges("act", onward, ["think", "act"])
