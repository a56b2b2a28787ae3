"""The API for the inbox: everything in the home that waits for a person."""

from typing import Annotated

from fastapi import APIRouter, Query

from codeact.errors import RequestError
from codeact.gate.requests import DecisionType, Request
from codeact.values import Value
from codeact.web.dependencies import Manager, Name
from codeact.web.errors import HttpError
from codeact.web.session_manager import AfterDecision, SessionManager
from codeact.web.views import Card, card

router = APIRouter(prefix="/api/requests", tags=["inbox"])


class Waiting(Value):
    """`ids` are those of the oldest."""

    count: int
    ids: list[str]


class Answer(Value):
    """`text` is the edited code, the reason or the reply."""

    type: DecisionType
    text: str = ""


class Decided(AfterDecision):
    card: Card


@router.get("")
def list_requests(manager: Manager, limit: Annotated[int, Query(ge=1)] = 50) -> Waiting:
    waiting = manager.agent.approvals()
    return Waiting(count=len(waiting), ids=[request.id for request in waiting[:limit]])


@router.get("/{id}")
def read_request(id: str, manager: Manager) -> Card:
    return card(manager.store, _request(manager, id))


@router.post("/{id}")
def decide(id: str, answer: Answer, manager: Manager, name: Name) -> Decided:
    """Record the decision under the token's name, and go on with the session if this server can."""
    request = _request(manager, id)
    manager.agent.inbox.decide(id, answer.type, answer.text, by=name)
    return Decided(**dict(manager.resume(request.session_id)), card=card(manager.store, request))


def _request(manager: SessionManager, id: str) -> Request:
    try:
        return manager.agent.inbox.get(id).request
    except RequestError:
        raise HttpError(404, f"There is no request {id!r}.") from None
