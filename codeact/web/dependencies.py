"""What the routes are given: the session manager, the caller's name, and the session in the path."""

from typing import Annotated

from fastapi import Depends, Request

from codeact.session.stored import StoredSession
from codeact.web.session_manager import SessionManager


async def _manager(request: Request) -> SessionManager:
    manager: SessionManager = request.app.state.manager
    return manager


async def _name(request: Request) -> str:
    return str(request.scope["user"])


Manager = Annotated[SessionManager, Depends(_manager)]
Name = Annotated[str, Depends(_name)]


def _stored(id: str, manager: Manager) -> StoredSession:
    return manager.stored(id)


Stored = Annotated[StoredSession, Depends(_stored)]
