"""FastAPI dependencies: the session manager, the caller, and the session that the request's path names."""

from typing import Annotated

from fastapi import Depends, Request

from codeact.messages import Message
from codeact.session.stored import StoredSession
from codeact.web.errors import HttpError
from codeact.web.session_manager import SessionManager
from codeact.web.tokens import Person


async def _manager(request: Request) -> SessionManager:
    manager: SessionManager = request.app.state.manager
    return manager


async def _caller(request: Request) -> Person:
    person: Person = request.scope["user"]
    return person


Manager = Annotated[SessionManager, Depends(_manager)]
Caller = Annotated[Person, Depends(_caller)]


async def check_user(caller: Caller) -> Person:
    """Return the caller, or raise a 403 if their token may not have sessions."""
    if not caller.may("use"):
        raise HttpError(403, Message("This token may only approve. Sessions need one with the role `use`."))
    return caller


def _stored(id: str, manager: Manager, caller: Caller) -> StoredSession:
    stored = manager.stored(id)
    if not caller.can_access(stored.owner):
        # This is the same error as for an unknown id, so the caller cannot tell that the session exists.
        raise HttpError(404, Message("There is no session {id!r}.", id=id))
    return stored


User = Annotated[Person, Depends(check_user)]
Stored = Annotated[StoredSession, Depends(_stored)]
