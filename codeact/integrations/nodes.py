"""A call from a node of the user's graph, which LangGraph runs again from its start after each interrupt.

LangGraph hands a node its answers by position. So each call's record says how many it took, and a replayed
call takes as many again. An answer then never reaches a request that it was not given for.
"""

from typing import Any

from langgraph.config import get_config
from langgraph.types import interrupt
from pydantic import BaseModel

from codeact.guard.interrupts import payload
from codeact.guard.outcomes import Outcome
from codeact.guard.requests import Request


class Place(BaseModel):
    """`node` names one run of one node. `step` is shared by all that the outermost graph runs side by side."""

    node: str
    thread: str
    step: str


class Call(BaseModel):
    """`request` is what it last asked, and `problem` why the last answer to that could not be taken."""

    key: str
    answers: int = 0
    request: str | None = None
    problem: str | None = None
    outcome: Outcome | None = None

    def skip_answers(self) -> None:
        for _ in range(self.answers):
            interrupt(None)

    def next_answer(self, request: Request) -> Any:
        """Raises LangGraph's interrupt, unless the graph has been resumed with an answer to `request`."""
        new, self.request = self.request != request.id, request.id
        remarks = [self.problem] if self.problem and not new else []
        question = payload(request.model_copy(update={"remarks": remarks + request.remarks}))
        while True:
            answer = interrupt(question)
            self.answers += 1
            # Whatever is there when a request is first put was meant for an earlier one.
            if not new:
                return answer


class Node(BaseModel):
    """`earlier` are the calls that it made before its last interrupt, and has yet to make again."""

    calls: list[Call] = []
    earlier: list[Call] = []

    def call(self, key: str) -> Call:
        place = next((n for n, call in enumerate(self.earlier) if call.key == key), None)
        self.calls.append(Call(key=key) if place is None else self.earlier.pop(place))
        return self.calls[-1]

    def rewound(self) -> "Node":
        return Node(earlier=[*self.calls, *self.earlier])


def current_execution() -> object:
    """Something that is another object each time that a node starts again."""
    return get_config()["configurable"]["__pregel_scratchpad"]


def current_place() -> Place | None:
    """`None` outside a graph, and in one that has no checkpointer and so could never be resumed."""
    try:
        given = get_config().get("configurable", {})
    except RuntimeError:
        return None
    if not given.get("__pregel_checkpointer"):
        return None
    step = given.get("checkpoint_map", {}).get("", "")
    return Place(node=given["checkpoint_ns"], thread=str(given.get("thread_id")), step=step)
