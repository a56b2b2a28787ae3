"""A request as a form that the client shows to its person, and their answer as a decision."""

from typing import Any

from mcp.types import ClientCapabilities, ElicitRequestFormParams, ElicitResult

from codeact.gate.requests import Answering, Request


def can_ask(capabilities: ClientCapabilities | None) -> bool:
    """A client that names no kind of elicitation is one that shows forms."""
    kinds = capabilities.elicitation if capabilities else None
    return kinds is not None and (kinds.form is not None or kinds.url is None)


def form(request: Request) -> ElicitRequestFormParams:
    # Never a form without a required field: some clients accept those without showing them.
    fields: dict[str, Any] = (
        {"answer": {"type": "string", "title": "Your answer"}}
        if request.kind == "question"
        else {
            "approve": {"type": "boolean", "title": "Approve", "default": False},
            "reason": {"type": "string", "title": "If not, what should be done instead?"},
        }
    )
    schema = {"type": "object", "properties": fields, "required": list(fields)[:1]}
    return ElicitRequestFormParams(message=str(request), requested_schema=schema)


def decision(request: Request, answer: object) -> tuple[Answering, str] | None:
    """A form that was dismissed, or came back malformed, decides nothing."""
    if not isinstance(answer, ElicitResult) or answer.action == "cancel":
        return None
    if answer.action == "decline":
        return "reject", ""
    given = answer.content or {}
    if request.kind == "question":
        text = given.get("answer")
        return ("respond", text) if isinstance(text, str) and text.strip() else None
    if given.get("approve") is True:
        return "approve", ""
    return ("reject", str(given.get("reason") or "")) if given.get("approve") is False else None
