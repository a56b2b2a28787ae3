"""A connection to an MCP server that stays open between calls. If it is lost, the next call reconnects."""

import asyncio
import os
import threading
import time
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack, suppress
from typing import Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp.types import CONNECTION_CLOSED

from codeact.errors import McpServerError
from codeact.messages import Message, text_of
from codeact.tools.mcp.config import ServerConfig

T = TypeVar("T")

# A server that `npx` or `uvx` starts may first have to be downloaded.
START_SECONDS = 120
_POLL_SECONDS, _CLOSE_SECONDS = 0.05, 5


class _Link:
    """One connection, on a thread with its own event loop."""

    def __init__(self, config: ServerConfig) -> None:
        self.client: Future[Client] = Future()
        self.ended: Future[None] = Future()
        self.loop, self._owner = asyncio.new_event_loop(), os.getpid()
        self._holding = self.loop.create_task(self._hold(config))
        threading.Thread(target=self._run, name="codeact-mcp", daemon=True).start()

    def close(self) -> None:
        """Disconnect, and end the server's process if it has one."""
        if os.getpid() == self._owner:
            with suppress(RuntimeError):
                self.loop.call_soon_threadsafe(self._holding.cancel)
            wait([self.ended], _CLOSE_SECONDS)

    def _run(self) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                runner.get_loop().run_until_complete(self._holding)
        except BaseException as error:
            self.ended.set_exception(error)

    async def _hold(self, config: ServerConfig) -> None:
        async with AsyncExitStack() as stack:
            server: Any
            if config.command:
                server = StdioServerParameters(**config.model_dump(include={"command", "args", "env", "cwd"}))
            elif config.type == "sse":
                server = sse_client(config.url or "", config.headers)
            else:
                # Reading needs no timeout, because a call is cancelled when its cell ends.
                http = httpx2.AsyncClient(headers=config.headers, timeout=httpx2.Timeout(30, read=None))
                server = streamable_http_client(
                    config.url or "", http_client=await stack.enter_async_context(http)
                )
            self.client.set_result(await stack.enter_async_context(Client(server)))
            await asyncio.Event().wait()


class Connection:
    """Sends requests to one server, from any thread. It closes when it is garbage-collected or the program ends."""

    def __init__(self, name: str, config: ServerConfig) -> None:
        self._name, self._config = name, config
        self._link: _Link | None = None
        self._lock = threading.Lock()

    def request(self, send: Callable[[Client], Awaitable[T]], stop: Callable[[], bool]) -> T:
        """Call `send` with the client and return its result. It is never retried, since it may have taken effect."""
        link = self._connected(stop)

        async def sending() -> T:
            return await send(link.client.result())

        reply = asyncio.run_coroutine_threadsafe(sending(), link.loop)
        if not self._completes(reply, link, stop):
            reply.cancel()
            raise self._lost()
        try:
            return reply.result()
        except MCPError as error:
            if error.code != CONNECTION_CLOSED:
                raise McpServerError(
                    Message(
                        "The MCP server {name} refused: {reason}", name=self._name, reason=self._cause(error)
                    )
                ) from None
            link.close()
            raise self._lost() from None

    def _connected(self, stop: Callable[[], bool]) -> _Link:
        with self._lock:
            if self._link and not self._link.ended.done():
                return self._link
            link, deadline = _Link(self._config), time.monotonic() + START_SECONDS
            weakref.finalize(self, link.close)
            if not self._completes(link.client, link, lambda: stop() or time.monotonic() > deadline):
                cause = (
                    self._cause(link.ended.exception())
                    if link.ended.done()
                    else Message("it did not answer in time")
                )
                link.close()
                raise McpServerError(
                    Message("Cannot connect to the MCP server {name}: {cause}.", name=self._name, cause=cause)
                )
            self._link = link
            return link

    def _completes(self, future: Future[Any], link: _Link, stop: Callable[[], bool]) -> bool:
        while not (future.done() or link.ended.done() or stop()):
            wait([future], _POLL_SECONDS)
        return future.done() and not future.cancelled()

    def _lost(self) -> McpServerError:
        return McpServerError(
            Message(
                "The MCP server {name} did not answer. The call may have taken effect, so it was not retried.",
                name=self._name,
            )
        )

    def _cause(self, error: BaseException | None) -> str:
        """The text of the innermost error, with secrets removed."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        return self._config.redact(text_of(error) or type(error).__name__)[:1000].rstrip(".")
