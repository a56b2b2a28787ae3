"""The API for the inbox of waiting requests. Approvers see every request, and other people see only their own."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query

from codeact import DecisionType, Request
from codeact.errors import RequestError
from codeact.messages import Message
from codeact.values import Value
from codeact.web.dependencies import Caller, Manager
from codeact.web.errors import HttpError
from codeact.web.session_manager import AfterDecision, SessionManager
from codeact.web.tokens import Person
from codeact.web.views import Card, card

router = APIRouter(prefix="/api/requests", tags=["inbox"])


class Waiting(Value):
    """The number of waiting requests, and the ids of the oldest ones."""

    count: int
    ids: list[str]


class Answer(Value):
    """A decision on a request. `text` is the edited code, the reason or the reply."""

    type: DecisionType
    text: str = ""


class Decided(AfterDecision):
    """What the server does after a decision, and the request's updated card."""

    card: Card


@router.get("")
def list_requests(manager: Manager, caller: Caller, limit: Annotated[int, Query(ge=1)] = 50) -> Waiting:
    """The requests that wait for a person."""
    waiting = manager.agent.approvals()
    if not caller.may("approve"):
        own = manager.sessions.owned_by(caller.name)
        waiting = [request for request in waiting if request.session_id in own]
    return Waiting(count=len(waiting), ids=[request.id for request in waiting[:limit]])


@router.get("/{id}")
def read_request(id: str, manager: Manager, caller: Caller) -> Card:
    """A request's card."""
    return card(manager.sessions, _request(manager, caller, id))


@router.post("/{id}")
def decide(id: str, answer: Answer, manager: Manager, caller: Caller) -> Decided:
    """Record the decision under the token's name, and continue the session if this server can."""
    request = _request(manager, caller, id)
    if answer.type != "reject":
        # A decision is final, so do not record it if the owner's storage is full and the session cannot continue.
        manager.check_quota(manager.stored(request.session_id).owner)
    manager.sessions.decide(id, answer.type, answer.text, by=caller.name)
    return Decided(**dict(manager.resume(request.session_id)), card=card(manager.sessions, request))


def _request(manager: SessionManager, caller: Person, id: str) -> Request:
    with suppress(RequestError):
        request = manager.sessions.request(id).request
        if caller.may("approve") or caller.can_access(manager.stored(request.session_id).owner):
            return request
    raise HttpError(404, Message("There is no request {id!r}.", id=id))
