"""What the routes are given: the hub, the caller's name, and the session in the path."""

from typing import Annotated

from fastapi import Depends, Request

from codeact.store.log import Log
from codeact.web.session_manager import Hub


async def _hub(request: Request) -> Hub:
    hub: Hub = request.app.state.hub
    return hub


async def _name(request: Request) -> str:
    return str(request.scope["user"])


TheHub = Annotated[Hub, Depends(_hub)]
Name = Annotated[str, Depends(_name)]


def _log(id: str, hub: TheHub) -> Log:
    return hub.log(id)


TheLog = Annotated[Log, Depends(_log)]
