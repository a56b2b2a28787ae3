"""The allow-list of `Limits(network=[...])`: which hosts and ports cells may reach."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from codeact.messages import Message

#: The proxy's port on the container's loopback interface.
PROXY_PORT = 61080

_WEB_PORTS = (80, 443)
_ENTRY = re.compile(r"(\*\.)?(\[[0-9a-f:.]+\]|[^:/*@\s]+)(?::([0-9]{1,5}))?")
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


class AllowedHost(NamedTuple):
    """One entry of the allow-list. With `subdomains`, it matches the subdomains of `host`, but not `host` itself."""

    host: str
    subdomains: bool
    ports: tuple[int, ...]

    @classmethod
    def parse(cls, entry: str) -> "AllowedHost":
        """Read "host", "*.host" or either with ":port". Raises `ValueError` for anything else."""
        found = _ENTRY.fullmatch(entry.strip().lower())
        host = found and plain_host(found[2])
        if not found or not host or not 0 < int(found[3] or 1) < 1 << 16 or (found[1] and is_address(host)):
            raise ValueError(
                Message(
                    "{entry!r} is not a host; write it like 'example.com' or '*.example.com:8443'",
                    entry=entry,
                )
            )
        return cls(host, bool(found[1]), (int(found[3]),) if found[3] else _WEB_PORTS)

    def covers(self, host: str, port: int) -> bool:
        """Whether the entry allows this port of `host`. Normalise `host` with `plain_host` first."""
        if self.subdomains:
            return port in self.ports and host.endswith(f".{self.host}") and not is_address(host)
        return port in self.ports and host == self.host


def plain_host(host: str) -> str | None:
    """The normal form of a host name or an IP address, or `None` if `host` is neither."""
    with suppress(ValueError):
        return None if "%" in host else str(ip_address(host.removeprefix("[").removesuffix("]")))
    with suppress(UnicodeError):
        name = host.removesuffix(".").encode("idna").decode().lower()
        return name if _NAME.fullmatch(name) else None
    return None


def is_address(host: str) -> bool:
    """Whether `host` is an IP address rather than a name."""
    with suppress(ValueError):
        return bool(ip_address(host).version)
    return False


def is_listed(entries: Iterable[str], host: str, port: int) -> bool:
    """Whether any entry allows this port of `host`."""
    return any(AllowedHost.parse(entry).covers(host, port) for entry in entries)
