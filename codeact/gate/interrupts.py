"""Waiting for a person inside a graph, in LangChain's human-in-the-loop format."""

from collections.abc import Callable
from typing import Any, TypeVar

from langgraph.types import interrupt

from codeact.gate.requests import Request

T = TypeVar("T")

_ACTIONS = {"code": "run_python", "tool": "run_python", "plan": "follow_plan", "question": "ask_user"}


def argument_name(request: Request) -> str:
    return request.kind if request.kind in ("plan", "question") else "code"


def payload(request: Request) -> dict[str, Any]:
    name = _ACTIONS[request.kind]
    arguments = {argument_name(request): request.question if request.kind == "question" else request.code}
    return {
        "action_requests": [{"name": name, "args": arguments, "description": str(request)}],
        "review_configs": [{"action_name": name, "allowed_decisions": list(request.answers)}],
    }


def until_answered(submit: Callable[[], T | Request]) -> T:
    """Interrupt the graph for as long as `submit` returns a request. The value that resumes it counts for nothing."""
    while isinstance(result := submit(), Request):
        interrupt(payload(result))
    return result
