"""The API for the inbox: everything in the home that waits for a person."""

from typing import Annotated

from fastapi import APIRouter, Query

from codeact import DecisionType, Request
from codeact.errors import RequestError
from codeact.values import Value
from codeact.web.dependencies import Manager, Name
from codeact.web.errors import HttpError
from codeact.web.session_manager import AfterDecision, SessionManager
from codeact.web.views import Card, card

router = APIRouter(prefix="/api/requests", tags=["inbox"])


class Waiting(Value):
    """How many requests wait, and the ids of the oldest."""

    count: int
    ids: list[str]


class Answer(Value):
    """A decision on a request. `text` is the edited code, the reason or the reply."""

    type: DecisionType
    text: str = ""


class Decided(AfterDecision):
    """What follows a decision, and the request's card with it."""

    card: Card


@router.get("")
def list_requests(manager: Manager, limit: Annotated[int, Query(ge=1)] = 50) -> Waiting:
    """The requests that wait for a person."""
    waiting = manager.agent.approvals()
    return Waiting(count=len(waiting), ids=[request.id for request in waiting[:limit]])


@router.get("/{id}")
def read_request(id: str, manager: Manager) -> Card:
    """A request's card."""
    return card(manager.sessions, _request(manager, id))


@router.post("/{id}")
def decide(id: str, answer: Answer, manager: Manager, name: Name) -> Decided:
    """Record the decision under the token's name, and go on with the session if this server can."""
    request = _request(manager, id)
    manager.sessions.decide(id, answer.type, answer.text, by=name)
    return Decided(**dict(manager.resume(request.session_id)), card=card(manager.sessions, request))


def _request(manager: SessionManager, id: str) -> Request:
    try:
        return manager.sessions.request(id).request
    except RequestError:
        raise HttpError(404, f"There is no request {id!r}.") from None
