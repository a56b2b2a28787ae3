"""The checks on every request: its Host, its Origin, its token and its size."""

import hmac
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codeact.backends.limits import spell_size
from codeact.errors import CodeActError
from codeact.language import READER
from codeact.settings import current_user
from codeact.web.errors import HttpError, response_for
from codeact.web.options import MAX_JSON_BYTES
from codeact.web.tokens import Tokens, digest_of

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass
class Keys:
    """The tokens that the server accepts. `own` is that of whoever started the server."""

    own: str
    named: Tokens

    def name_for(self, headers: Headers) -> str | None:
        """The name that belongs to the request's token, if that is valid."""
        # Not a cookie: a browser would send that to every other port of this host as well.
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if hmac.compare_digest(digest_of(token), digest_of(self.own)):
            return current_user()
        return self.named.name_for(token)


class SecurityMiddleware:
    """Refuses a request with a wrong Host, Origin or token, and adds the security headers.

    Only the page's own files, which `is_public` tells by their path, are given without a token.
    """

    def __init__(
        self, app: ASGIApp, keys: Keys, hosts: Iterable[str], is_public: Callable[[str], bool]
    ) -> None:
        self._app, self._keys, self._is_public = app, keys, is_public
        self._hosts = {*_LOOPBACK, *(_hostname(host) or host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        # Only the page sends this. A program gets the English that it may be matching.
        READER.set(Headers(scope=scope).get("x-codeact-language", "en"))
        try:
            self._admit(scope)
        except CodeActError as error:
            return await response_for(error)(scope, receive, send_with_headers)
        # Only uploads are PUT, and they count their own bytes.
        body = receive if scope["method"] == "PUT" else _bounded(receive)
        return await self._app(scope, body, send_with_headers)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if _hostname(host) not in self._hosts:
            raise HttpError(421, f"This server does not answer to {host!r}. Name that with --allow-host.")
        if (origin := headers.get("origin")) and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HttpError(403, f"Requests from {origin!r} are refused. Use the server's own page.")
        if not self._is_public(scope["path"]):
            if not (name := self._keys.name_for(headers)):
                raise HttpError(401, "This needs a valid token. Open the link that `codeact serve` printed.")
            scope["user"] = name


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _bounded(receive: Receive) -> Receive:
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_JSON_BYTES:
            raise HTTPException(
                413, f"A message may be {spell_size(MAX_JSON_BYTES)} at most. Upload it as a file."
            )
        return message

    return counting
