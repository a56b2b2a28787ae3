"""The gate: the one way by which a cell comes to count.

It keeps no checkpoints of its own. A replay consults the store instead: a cell that has an outcome is done,
and one that has a request goes on from there. So nothing commits twice, whatever is resumed or repeated.
"""

from collections.abc import Callable
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from codeact.gate.cell_state import CellState
from codeact.gate.gate import Gate
from codeact.store.states import Action, Outcome

# Each stage, and those that may follow it.
_WAYS: dict[str, tuple[str, ...]] = {
    "recall": ("assess", "ask", END),
    "assess": ("run", "rehearse", "refuse"),
    "rehearse": ("criticise", "refuse"),
    "criticise": ("request", "refuse"),
    "request": ("ask",),
    "ask": ("run", "commit", "assess", "refuse"),
    "run": ("check", "request", "refuse"),
    "check": ("commit", "criticise", "refuse"),
    "commit": (END,),
    "refuse": (END,),
}


class GateState(TypedDict):
    cell_state: CellState


def _node(stage: str) -> Callable[..., Command[str]]:
    def node(state: GateState, runtime: Runtime[Gate]) -> Command[str]:
        return Command(goto=getattr(runtime.context, stage)(state["cell_state"]))

    return node


_builder = StateGraph(GateState, context_schema=Gate)
_builder.add_edge(START, "recall")
for _stage, _next in _WAYS.items():
    _builder.add_node(_stage, _node(_stage), destinations=_next)
GATE = _builder.compile(checkpointer=False, name="gate")


def submit(gate: Gate, action: Action) -> Outcome | None:
    """Inside a graph, waiting for a person interrupts that graph. Outside any, it returns `None`."""
    cell_state = CellState(action=action, code=action.code)
    GATE.invoke({"cell_state": cell_state}, context=gate)
    return cell_state.outcome
