"""Decides which IP addresses the host may connect to for a cell. Nothing here uses the network."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from codeact.errors import UsageError
from codeact.messages import Message

Address = IPv4Address | IPv6Address

# Link-local addresses are left out, because cloud providers serve credentials there.
_PRIVATE = ("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "::1/128", "fc00::/7")
# Cloud providers' internal services. Their addresses would otherwise be classed as public or private.
_CLOUD = tuple(map(ip_network, ("168.63.129.16", "fd00:ec2::/32", "fd20:ce::/32")))
# Older versions of Python count most of this block as public.
_PROTOCOLS = ip_network("192.0.0.0/24")
_NAT64 = ip_network("64:ff9b::/96")
_KIND_NAMES = {
    "loopback": Message("loopback"),
    "link-local": Message("link-local"),
    "private": Message("private"),
    "reserved": Message("reserved"),
}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")


@dataclass(frozen=True)
class AddressRule:
    """The addresses that downloads and the proxy may use: public ones, and those that the user has allowed."""

    hosts: frozenset[str] = frozenset()
    networks: tuple[IPv4Network | IPv6Network, ...] = ()
    private: bool = False

    @classmethod
    def allowing(cls, allow: Iterable[str] | str) -> "AddressRule":
        """Build a rule from host names, addresses, networks like "10.2.0.0/16", or the word "private"."""
        entries = allow.replace(",", " ").split() if isinstance(allow, str) else list(map(str, allow))
        hosts, networks = set(), []
        for entry in entries:
            try:
                networks.append(ip_network(entry, strict=False))
            except ValueError:
                hosts.add(_host_name(entry))
        return cls(frozenset(hosts - {"private"}), tuple(networks), "private" in hosts)

    def refusal(self, host: str, address: str) -> str | None:
        """The reason why `host` may not be contacted at `address`, or None if it may."""
        target = _unwrapped(ip_address(address))
        if host.lower().rstrip(".") in self.hosts or any(target in network for network in self.networks):
            return None
        kind = _kind(target)
        if kind is None or (self.private and kind in ("loopback", "private")):
            return None
        return Message(
            "{host} is at a {kind} address ({address}), so it was not contacted. Only the user can "
            "allow it, with CODEACT_DOWNLOAD_ALLOW={setting} or downloader(allow=[{argument!r}]).",
            host=host,
            kind=_KIND_NAMES[kind],
            address=address,
            setting=host,
            argument=host,
        )


def _host_name(entry: str) -> str:
    try:
        name = entry.lower().rstrip(".").encode("idna").decode()
    except UnicodeError:
        name = ""
    if not _HOST.fullmatch(name):
        raise UsageError(
            Message(
                "Downloads can be allowed from a host like nas.lan, a network like 10.2.0.0/16, or "
                "'private'. {entry!r} is none of these.",
                entry=entry,
            )
        )
    return name


def _unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 address wraps, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _kind(address: Address) -> str | None:
    if any(address in network for network in _CLOUD):
        return "reserved"
    if address.is_loopback:
        return "loopback"
    if address.is_link_local:
        return "link-local"
    if any(address in ip_network(network) for network in _PRIVATE):
        return "private"
    odd = address.is_multicast or address.is_reserved or getattr(address, "is_site_local", False)
    return "reserved" if odd or address in _PROTOCOLS or not address.is_global else None
