"""The checks on every request: its Host, its Origin, its token and its size."""

import hmac
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.types import Message as AsgiMessage

from codeact import tracing
from codeact.errors import CodeActError
from codeact.language import READER
from codeact.messages import Message
from codeact.settings import current_user
from codeact.web.errors import HttpError, message_too_large, response_for
from codeact.web.revocation import UntilRevoked
from codeact.web.tokens import CALLER, ROLES, Person, Tokens, digest_of

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EMBEDDING = "Cross-Origin-Resource-Policy"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Keys:
    """The tokens that the server accepts. `own` is the token of the person who started the server."""

    def __init__(self, own: str, named: Tokens) -> None:
        self._own, self.named = digest_of(own), named
        self._has_version_1_links = named.first_own_digest(self._own) == self._own

    def holder(self, headers: Headers) -> Person | None:
        """The person whose token is in the request, or `None` if the request has no valid token."""
        # The token is not a cookie, because a browser would send a cookie to every other port of this host too.
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        return self._with_digest(digest_of(token))

    def is_link_valid(self, digest: str | None, owner: str | None) -> bool:
        """Whether the token that a link was made for is still valid.

        A link in the version 1 format names no token. It belongs to the token that the session's owner had when
        the tokens were migrated.
        """
        if digest:
            return self._with_digest(digest) is not None
        if holder := self.named.named(owner):
            return holder.has_version_1_links
        return owner == current_user() and self._has_version_1_links

    def _with_digest(self, digest: str) -> Person | None:
        if not hmac.compare_digest(digest, self._own):
            return self.named.with_digest(digest)
        # Sessions are owned by name, so the server's own token must not have the same name as an issued token.
        name = current_user()
        while self.named.named(name):
            name += " (server)"
        return Person(name=name, digest=digest, roles=ROLES)


class SecurityMiddleware:
    """Refuses a request with a wrong Host, Origin or token, and adds the security headers.

    A path needs no token if `is_public` returns true for it.
    `max_bytes` returns the largest request body that a path accepts.
    """

    def __init__(
        self,
        app: ASGIApp,
        keys: Keys,
        hosts: Iterable[str],
        is_public: Callable[[str], bool],
        max_bytes: Callable[[str], int],
    ) -> None:
        self._app, self._keys, self._is_public = app, keys, is_public
        self._max_bytes = max_bytes
        self._hosts = {*_LOOPBACK, *(_hostname(host) or host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: AsgiMessage) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({_EMBEDDING: headers.get(_EMBEDDING, "same-origin"), **_HEADERS})
            await send(message)

        # Only the page sends this header. Other clients get English, since a program may be matching the text.
        READER.set(Headers(scope=scope).get("x-codeact-language", "en"))
        try:
            self._admit(scope)
        except CodeActError as error:
            return await response_for(error, scope["path"])(scope, receive, send_with_headers)
        # Only uploads use PUT, and their route enforces its own size limit.
        is_upload = scope["method"] == "PUT" and scope["path"].startswith("/api/")
        body = receive if is_upload else _bounded(receive, self._max_bytes(scope["path"]))
        reply: Send = send_with_headers
        if person := scope.get("user"):
            CALLER.set(person)
            guard = UntilRevoked(scope, body, reply, partial(self._keys.named.is_revoked, person))
            body, reply = guard.receive, guard.send
        with tracing.joined(Headers(scope=scope)):
            return await self._app(scope, body, reply)

    def _admit(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if _hostname(host) not in self._hosts:
            raise HttpError(
                421,
                Message(
                    "This server does not accept the host name {host!r}. Allow it with --allow-host.",
                    host=host,
                ),
            )
        if (origin := headers.get("origin")) and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HttpError(
                403,
                Message("Requests from {origin!r} are refused. Use the server's own page.", origin=origin),
            )
        if not self._is_public(scope["path"]):
            if not (person := self._keys.holder(headers)):
                raise HttpError(
                    401, Message("This needs a valid token. Open the link that `codeact serve` printed.")
                )
            scope["user"] = person


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _bounded(receive: Receive, most: int) -> Receive:
    size = 0

    async def counting() -> AsgiMessage:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > most:
            raise HTTPException(413, message_too_large(most))
        return message

    return counting
