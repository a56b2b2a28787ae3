"""Ends a stream, a download or an upload that is still in progress when its token is revoked."""

import json
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import Message as AsgiMessage
from starlette.types import Receive, Scope, Send

from codeact.messages import Message
from codeact.web.errors import HttpError, openai_error, response_for


class UntilRevoked:
    """Wraps a request's `receive` and `send`, and blocks both once `is_revoked` returns true."""

    def __init__(self, scope: Scope, receive: Receive, send: Send, is_revoked: Callable[[], bool]) -> None:
        self._scope, self._receive, self._send, self._is_revoked = scope, receive, send, is_revoked
        self._sent_headers: Headers | None = None
        self._ended = False

    async def receive(self) -> AsgiMessage:
        """The next message from the client. After a revocation, the route is told that the client disconnected."""
        message = await self._receive()
        return {"type": "http.disconnect"} if self._is_revoked() else message

    async def send(self, message: AsgiMessage) -> None:
        """Send a part of the response. After a revocation, end the response instead."""
        if self._ended:
            return
        if self._is_revoked():
            self._ended = True
            await self._end()
            return
        if message["type"] == "http.response.start":
            self._sent_headers = Headers(raw=list(message.get("headers", ())))
        await self._send(message)

    async def _end(self) -> None:
        error, path = HttpError(401, Message("This token was revoked.")), self._scope["path"]
        if self._sent_headers is None:
            await response_for(error, path)(self._scope, self._receive, self._send)
        # A response with a Content-Length is left unfinished, so that the client can tell that it is incomplete.
        elif "content-length" not in self._sent_headers:
            last = f"data: {json.dumps(openai_error(error))}\n\n" if path.startswith("/v1/") else ""
            await self._send({"type": "http.response.body", "body": last.encode()})
