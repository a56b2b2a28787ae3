"""An agent as one LangGraph graph over `messages`. Its thread is a stored session.

The last message is the task, and the answer is appended. `files` in the input are added to the session.
"""

import secrets
import sys
from typing import TYPE_CHECKING, Any, Literal, NotRequired

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import interrupt

from codeact.agents.results import Result
from codeact.errors import CodeActError, UsageError
from codeact.guard.interrupts import argument_name, payload
from codeact.guard.requests import Answering, Request

if TYPE_CHECKING:
    from codeact.agents.agent import Agent


class State(MessagesState):
    files: NotRequired[list[str]]
    codeact_session: NotRequired[str]
    codeact_request: NotRequired[str | None]
    #: Why the last answer to the request could not be taken.
    codeact_problem: NotRequired[str | None]


class _Graph(CompiledStateGraph[Any]):
    """A call that names no thread gets a new one. It can answer, but cannot be resumed."""

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().stream(input, _with_thread(config), **options)

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().astream(input, _with_thread(config), **options)


def _with_thread(config: RunnableConfig | None) -> RunnableConfig | None:
    named = ensure_config(config).get("configurable")
    return config if named else {**(config or {}), "configurable": {"thread_id": secrets.token_hex(8)}}


def build(agent: "Agent") -> "CompiledStateGraph[Any]":
    def start(state: State) -> dict[str, Any]:
        if not state["messages"]:
            raise UsageError("The graph's input needs `messages`, the last of which is the task.")
        known = state.get("codeact_session")
        with agent.open(known) if known else agent.session() as session:
            # As in any graph, new input takes the place of an interrupt that was never answered.
            session.cancel()
            session.add(state.get("files", ()))
            return {"files": [], **_update(session.run(str(state["messages"][-1].text)))}

    def ask(state: State) -> dict[str, Any]:
        filed = agent.inbox.open_in(state["codeact_session"])
        # Settled elsewhere. An answer meant for it must not go to whatever the session has asked since.
        if not filed or filed.decision or filed.request.id != state["codeact_request"]:
            return {"codeact_problem": None}
        request = filed.request
        remarks = [problem] if (problem := state.get("codeact_problem")) else []
        answer = interrupt(payload(request.model_copy(update={"remarks": remarks + request.remarks})))
        try:
            agent.inbox.decide(request.id, *read_decision(answer, request))
        except CodeActError as error:
            return {"codeact_problem": str(error)}
        return {"codeact_problem": None}

    def resume(state: State) -> dict[str, Any]:
        with agent.open(state["codeact_session"]) as session:
            return _update(session.wait(0))

    def asked(state: State) -> Literal["ask", "resume"]:
        return "ask" if state.get("codeact_problem") else "resume"

    def worked(state: State) -> Literal["ask", "__end__"]:
        return "ask" if state.get("codeact_request") else "__end__"

    graph = StateGraph(State).add_node(start).add_node(ask).add_node(resume).add_edge(START, "start")
    graph.add_conditional_edges("start", worked).add_conditional_edges("resume", worked)
    graph.add_conditional_edges("ask", asked)
    compiled = graph.compile(checkpointer=agent.store.checkpoints, name="codeact")
    compiled.__class__ = _Graph
    return compiled.with_config(recursion_limit=sys.maxsize)


def _update(result: Result) -> dict[str, Any]:
    update = {"codeact_session": result.session_id, "codeact_request": result.pending and result.pending.id}
    update["codeact_problem"] = None
    if result.pending:
        return update
    stopped = f"Stopped ({result.stop_reason}). " if result.status == "stopped" else ""
    return {**update, "messages": [AIMessage(f"{stopped}{result.answer or ''}".strip())]}


def read_decision(answer: Any, request: Request) -> tuple[Answering, str]:
    """Anything but one well-formed decision is no decision."""
    match answer["decisions"] if isinstance(answer, dict) and "decisions" in answer else [answer]:
        case [{"type": "approve"}]:
            return "approve", ""
        case [{"type": "edit", "edited_action": {"args": dict(arguments)}}]:
            return "edit", arguments.get(argument_name(request), "")
        case [{"type": "reject" | "respond" as kind} as decision]:
            return kind, decision.get("message") or ""
    raise UsageError('Resume with {"decisions": [{"type": "approve"}]}, or one edit, reject or respond.')
