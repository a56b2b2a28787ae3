"""Separates the credentials in a server's URL from its address, and keeps them out of text."""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import unquote, unquote_plus, urlsplit

from codeact.messages import transformed

# People paste passwords unescaped, so the part after "user:" may contain /, ? or #. Digits alone after the colon
# are a port number, not a password.
_URL = re.compile(
    r"(?P<scheme>\w+://)?+"
    r"(?:(?P<login>[^/?#:\[]*:(?!\d+[/?#])[^@]*(?:@[^?]*(?<!/))?|[^/?#]*)@)?"
    r"(?P<address>[^?#]*)(?:\?(?P<query>[^#]*))?.*",
    re.DOTALL,
)
# Shorter values, such as the key "none" or the option "v=1", are not hidden, because they also occur in ordinary
# text.
_SHORTEST_SECRET = 6


@dataclass(frozen=True)
class Address:
    """A server's URL in parts. Only `url` may be shown, stored or given to an object that gets traced."""

    url: str
    login: str = field(default="", repr=False)
    query: str = field(default="", repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = _URL.fullmatch(url)
        assert parts
        return cls((parts["scheme"] or "") + parts["address"], parts["login"] or "", parts["query"] or "")

    @property
    def secrets(self) -> list[str]:
        """The password and the query's values, in each form in which a server might repeat them."""
        user, _, password = self.login.partition(":")
        values = [password or user, *(pair.split("=", 1)[-1] for pair in self.query.split("&"))]
        return [*values, *map(unquote, values), *map(unquote_plus, values), self._basic_token()]

    def sign(self, request: Any) -> None:
        """An httpx request hook that adds the credentials, unless a redirect has led to another server."""
        if _origin(str(request.url)) != _origin(str(type(request.url)(self.url))):
            return
        if self.login:
            request.headers["Authorization"] = f"Basic {self._basic_token()}"
        if self.query:
            request.url = request.url.copy_merge_params(self.query)

    def _basic_token(self) -> str:
        user, _, password = self.login.partition(":")
        return base64.b64encode(unquote(f"{user}:{password}").encode()).decode() if self.login else ""


def without_credentials(url: str) -> str:
    """The URL without its user name, password and query."""
    return Address.parse(url).url


def redact(text: str, secrets: Iterable[str]) -> str:
    """The text with *** in place of each secret."""
    longest_first = sorted({secret.strip() for secret in secrets}, key=len, reverse=True)

    def hide(part: str) -> str:
        for secret in longest_first:
            if len(secret) >= _SHORTEST_SECRET:
                part = part.replace(secret, "***")
        return part

    return transformed(text, hide)


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc


def without_link_secrets(text: str) -> str:
    """The text with the server's file links disabled. A chat's replies hold such links, and they need no token."""
    return re.sub(r"(/links/[\w-]+/)[0-9a-f]{40}\b", r"\1hidden", text)
