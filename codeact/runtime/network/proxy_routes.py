"""Decides where the proxy may connect for a cell, and connects, directly or through the user's own proxy."""

import base64
import socket
import urllib.request
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit

from codeact.errors import os_reason
from codeact.messages import Message
from codeact.runtime.backends.allow_list import AllowedHost, is_address, is_listed
from codeact.runtime.network.addresses import AddressRule
from codeact.text import listed

_CONNECT_SECONDS = 10


class Refusal(Exception):
    """A connection was refused or failed. The reason is shown to the model."""

    def __init__(self, reason: str, status: int = 403) -> None:
        super().__init__(reason)
        self.status = status


class Route(NamedTuple):
    """A destination that passed the checks. If `proxy` is set, the host connects through that proxy."""

    host: str
    port: int
    addresses: list[str]
    proxy: SplitResult | None

    @property
    def authority(self) -> str:
        """The host and the port, as a URL has them."""
        return authority(self.host, self.port)

    @property
    def proxy_headers(self) -> list[tuple[bytes, bytes]]:
        """The header that logs in to the user's proxy, if its URL contains a login."""
        if not self.proxy or self.proxy.username is None:
            return []
        login = f"{unquote(self.proxy.username)}:{unquote(self.proxy.password or '')}"
        return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode()))]

    def connect(self) -> socket.socket:
        """Connect to one of the checked addresses.

        The name is not looked up again, since that could give another address.
        """
        places = [(address, self.port) for address in self.addresses]
        if self.proxy:
            places = [(self.proxy.hostname or "", self.proxy.port or 80)]
        failure: object = None
        for place in places:
            try:
                return socket.create_connection(place, _CONNECT_SECONDS)
            except OSError as error:
                failure = os_reason(error)
        if self.proxy:
            raise Refusal(Message("Cannot connect to the user's proxy: {reason}.", reason=failure), 502)
        raise Refusal(
            Message("Cannot connect to {authority}: {reason}.", authority=self.authority, reason=failure),
            502,
        )


class Routes:
    """Checks destinations against the allow-list, and then against the address rule with `also_allowed`."""

    def __init__(self, entries: Sequence[str], also_allowed: Sequence[str] | str) -> None:
        self._entries = entries
        # A listed IP address is trusted as it is. A listed name is still checked, because it could be made to point
        # anywhere.
        hosts = (AllowedHost.parse(entry).host for entry in entries)
        self._trusted = {host for host in hosts if is_address(host) or host == "localhost"}
        self._rule = AddressRule.allowing(also_allowed)

    def find(self, scheme: str, host: str, port: int) -> Route:
        """The route to a host on the allow-list. Any other host is refused without a DNS lookup."""
        if not is_listed(self._entries, host, port):
            place = authority(host, port)
            raise Refusal(
                Message(
                    "{place} is not on the allow-list, which has {entries}. Only the user can add it, with "
                    "--allow-domain {domain} or Limits(network=[...]).",
                    place=place,
                    entries=listed(list(self._entries), 10),
                    domain=place,
                )
            )
        proxy = _users_proxy(scheme, host, port)
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError as error:
            # On a company network, the proxy may be the only machine that can look up outside names.
            if not proxy:
                raise Refusal(
                    Message(
                        "Cannot find the host {host}: {reason}. Check the URL.",
                        host=host,
                        reason=os_reason(error),
                    ),
                    502,
                ) from None
            found = []
        addresses = list(dict.fromkeys(str(place[0]) for *_, place in found))
        for address in addresses:
            if host not in self._trusted and (refusal := self._rule.refusal(host, address)):
                raise Refusal(refusal)
        return Route(host, port, addresses, proxy)


def authority(host: str, port: int) -> str:
    """A host and a port, as a URL has them."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _users_proxy(scheme: str, host: str, port: int) -> SplitResult | None:
    proxies = urllib.request.getproxies()
    url = proxies.get(scheme) or proxies.get("all")
    if not url or urllib.request.proxy_bypass(authority(host, port)):
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if proxy.scheme != "http":
        raise Refusal(
            Message(
                "The user's proxy uses {scheme}, but only an http:// proxy can be used.", scheme=proxy.scheme
            ),
            502,
        )
    return proxy
