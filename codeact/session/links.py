"""Expiring links, each of which opens one version of one file of a session. Only a link's hash is stored."""

import secrets
import time

from codeact.runtime.blobs import digest_of
from codeact.runtime.manifest import Entry
from codeact.store.log import Log
from codeact.values import Value


class Link(Value):
    """The file that a link opens."""

    name: str
    entry: Entry
    expires: float
    #: The hash of the token that the link was made for. Links from store version 1 have none.
    token: str | None = None


def make(log: Log, name: str, entry: Entry, seconds: float, token: str) -> str:
    """Store a link, and return its secret."""
    secret = secrets.token_hex(20)
    log.append(_key(secret), "link", Link(name=name, entry=entry, expires=time.time() + seconds, token=token))
    return secret


def find(log: Log, secret: str) -> Link | None:
    """The link with this secret, unless it has expired."""
    link = log.get(_key(secret), Link)
    return link if link and time.time() < link.expires else None


def _key(secret: str) -> str:
    return f"link {digest_of(secret.encode(errors='replace'))}"
