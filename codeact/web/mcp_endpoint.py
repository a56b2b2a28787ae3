"""MCP over streamable HTTP.

Each token has its own MCP server and each person their own session, so a client cannot reach someone else's by its id.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

from codeact.analyst.session import Session
from codeact.errors import needs_extra
from codeact.messages import Message
from codeact.modes.tasks.results import Result
from codeact.session.session import control
from codeact.text import one_line
from codeact.web import uploads
from codeact.web.dependencies import check_user
from codeact.web.links import links_to, more_files
from codeact.web.session_manager import SessionManager
from codeact.web.tokens import Person

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

PATH = "/mcp"
MAX_BYTES = 4 << 20
_LABEL = "mcp"
_POLL_SECONDS = 0.25


class McpEndpoint:
    """The ASGI application at /mcp."""

    def __init__(self, manager: SessionManager) -> None:
        self._manager = manager
        self._apps: dict[str, ASGIApp] = {}
        self._running: list[asyncio.Task[None]] = []
        self._starting = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        person = await check_user(scope["user"])
        async with self._starting[person.digest]:
            if not (app := self._apps.get(person.digest)):
                base_url = (self._manager.options.public_url or str(Request(scope).base_url)).rstrip("/")
                server = await run_in_threadpool(_PersonsKernel(self._manager, person.name, base_url).server)
                app = self._apps[person.digest] = await self._start(server, person)
        await app(scope, receive, send)

    async def close(self) -> None:
        """Stop every MCP server, which also ends its clients' streams."""
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _start(self, server: "MCPServer[Any]", person: Person) -> ASGIApp:
        """Run the server until the person's token is revoked, which ends their connections and calls."""
        from mcp.server.transport_security import TransportSecuritySettings

        # The security middleware has already checked Host and Origin, and it respects --allow-host.
        unchecked = TransportSecuritySettings(enable_dns_rebinding_protection=False)
        app = server.streamable_http_app(
            streamable_http_path=PATH, transport_security=unchecked, max_request_body_size=MAX_BYTES
        )
        started = asyncio.Event()

        async def run() -> None:
            async with server.session_manager.run():
                started.set()
                while True:
                    await asyncio.sleep(_POLL_SECONDS)
                    if self._manager.tokens.is_revoked(person):
                        break
                self._apps.pop(person.digest, None)

        self._running.append(asyncio.create_task(run()))
        await started.wait()
        return app


class _PersonsKernel:
    """The session that all of one person's MCP clients use. If it is deleted, they get a new one."""

    def __init__(self, manager: SessionManager, name: str, base_url: str) -> None:
        self._manager, self._name, self._base_url = manager, name, base_url
        self._id: str | None = None
        #: Notes about the chat folder that the person has not seen yet.
        self._notes: list[str] = []

    def server(self) -> "MCPServer[Any]":
        with needs_extra("mcp", Message("The MCP server")):
            from codeact.integrations.mcp.server import server_for
            from codeact.integrations.mcp.session_calls import SessionCalls

        calls = SessionCalls(self._opening, self._links, self._name, self._manager.options.page_attempts)
        with self._opening(lambda: False) as session:
            return server_for(calls, session, ask=True)

    @contextmanager
    def _opening(self, stop: Callable[[], bool]) -> Iterator[Session]:
        manager = self._manager
        own = manager.sessions.owned_by(self._name)
        if self._id not in own:
            # A fork inherits the label, so the oldest session that has the label is the original.
            oldest_first = sorted(manager.sessions.summaries(), key=lambda info: info.created)
            labelled = (s.id for s in oldest_first if s.id in own and manager.stored(s.id).has_label(_LABEL))
            self._id = next(labelled, None)
        is_new = self._id is None
        self._id = self._id or manager.create(self._name)
        with manager.working(self._id, stop) as session:
            if is_new:
                control(session).add_label(_LABEL)
            self._notes += uploads.pull_chat_folder(manager, session)
            yield session

    def _links(self, result: Result) -> list[str]:
        stored, seconds = self._manager.stored(result.session_id), self._manager.options.link_seconds
        links, unlinked = links_to(stored, result, self._base_url, seconds)
        notes, self._notes = self._notes, []
        if unlinked:
            notes.append(more_files(unlinked))
        return [*(f"For the user, {one_line(link.path)}: {link.url}" for link in links), *notes]
