"""The checks on every request: its Host, its Origin, its token and its size."""

import hmac
from collections.abc import Callable, Iterable
from functools import partial
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from codeact import tracing
from codeact.errors import CodeActError
from codeact.language import READER
from codeact.runtime.backends.limits import spell_size
from codeact.settings import current_user
from codeact.web.errors import HttpError, response_for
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
    """The tokens that the server accepts. `own` is that of whoever started the server."""

    def __init__(self, own: str, named: Tokens) -> None:
        self._own, self.named = digest_of(own), named
        self._has_version_1_links = named.first_own_digest(self._own) == self._own

    def holder(self, headers: Headers) -> Person | None:
        """The person whose token the request has, if that is valid."""
        # Not a cookie: a browser would send that to every other port of this host as well.
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        return self._with_digest(digest_of(token))

    def link_stands(self, digest: str | None, owner: str | None) -> bool:
        """Whether the token that a link was made for is still valid.

        A link of version 1 names no token. It goes by the one that its session's owner had at the upgrade.
        """
        if digest:
            return self._with_digest(digest) is not None
        if holder := self.named.named(owner):
            return holder.has_version_1_links
        return owner == current_user() and self._has_version_1_links

    def _with_digest(self, digest: str) -> Person | None:
        if not hmac.compare_digest(digest, self._own):
            return self.named.with_digest(digest)
        # Sessions go by name, so the server's own token never shares one with a token that was issued.
        name = current_user()
        while self.named.named(name):
            name += " (server)"
        return Person(name=name, digest=digest, roles=ROLES)


class SecurityMiddleware:
    """Refuses a request with a wrong Host, Origin or token, and adds the security headers.

    Only the paths for which `is_public` holds are given without a token.
    `most_bytes` says how large a path's body may be.
    """

    def __init__(
        self,
        app: ASGIApp,
        keys: Keys,
        hosts: Iterable[str],
        is_public: Callable[[str], bool],
        most_bytes: Callable[[str], int],
    ) -> None:
        self._app, self._keys, self._is_public = app, keys, is_public
        self._most_bytes = most_bytes
        self._hosts = {*_LOOPBACK, *(_hostname(host) or host.lower() for host in hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update({_EMBEDDING: headers.get(_EMBEDDING, "same-origin"), **_HEADERS})
            await send(message)

        # Only the page sends this. A program gets the English that it may be matching.
        READER.set(Headers(scope=scope).get("x-codeact-language", "en"))
        try:
            self._admit(scope)
        except CodeActError as error:
            return await response_for(error, scope["path"])(scope, receive, send_with_headers)
        # Only uploads are PUT, and they count their own bytes.
        is_upload = scope["method"] == "PUT" and scope["path"].startswith("/api/")
        body = receive if is_upload else _bounded(receive, self._most_bytes(scope["path"]))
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
            raise HttpError(421, f"This server does not answer to {host!r}. Name that with --allow-host.")
        if (origin := headers.get("origin")) and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise HttpError(403, f"Requests from {origin!r} are refused. Use the server's own page.")
        if not self._is_public(scope["path"]):
            if not (person := self._keys.holder(headers)):
                raise HttpError(401, "This needs a valid token. Open the link that `codeact serve` printed.")
            scope["user"] = person


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _bounded(receive: Receive, most: int) -> Receive:
    size = 0

    async def counting() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > most:
            raise HTTPException(413, f"A message may be {spell_size(most)} at most. Upload it as a file.")
        return message

    return counting
