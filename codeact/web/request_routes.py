"""The API for the inbox: everything in the home that waits for a person."""

from typing import Annotated

from fastapi import APIRouter, Query

from codeact.errors import RequestError
from codeact.gate.requests import Answering, Request
from codeact.values import Value
from codeact.web.dependencies import Name, TheHub
from codeact.web.errors import Refusal
from codeact.web.session_manager import Hub, Onward
from codeact.web.views import Card, card

router = APIRouter(prefix="/api/requests", tags=["inbox"])


class Waiting(Value):
    """`ids` are those of the oldest."""

    count: int
    ids: list[str]


class Answer(Value):
    """`text` is the edited code, the reason or the reply."""

    type: Answering
    text: str = ""


class Decided(Onward):
    card: Card


@router.get("")
def list_requests(hub: TheHub, limit: Annotated[int, Query(ge=1)] = 50) -> Waiting:
    waiting = hub.agent.approvals()
    return Waiting(count=len(waiting), ids=[request.id for request in waiting[:limit]])


@router.get("/{id}")
def read_request(id: str, hub: TheHub) -> Card:
    return card(hub.store, _request(hub, id))


@router.post("/{id}")
def decide(id: str, answer: Answer, hub: TheHub, name: Name) -> Decided:
    """Record the decision under the token's name, and go on with the session if this server can."""
    request = _request(hub, id)
    hub.agent.inbox.decide(id, answer.type, answer.text, by=name)
    return Decided(**dict(hub.resume(request.session_id)), card=card(hub.store, request))


def _request(hub: Hub, id: str) -> Request:
    try:
        return hub.agent.inbox.get(id).request
    except RequestError:
        raise Refusal(404, f"There is no request {id!r}.") from None
