"""Works out Ollama's address, and the advice for a user who cannot reach it."""

import ipaddress
import os
import platform
from dataclasses import replace
from urllib.parse import urlsplit

from codeact.credentials import Address, without_credentials
from codeact.errors import UsageError
from codeact.messages import Message, joined

PORT = 11434
WSL_ADVICE = Message(
    "To use Windows's Ollama from WSL2, set networkingMode=mirrored under [wsl2] in "
    "%UserProfile%\\.wslconfig and run `wsl --shutdown`; or set OLLAMA_HOST=0.0.0.0 on "
    "Windows, restart Ollama, and here run `export OLLAMA_HOST=$(ip route show default | cut "
    "-d' ' -f3)`."
)

# Maps the addresses that mean "listen on every interface" to an address that a client can connect to.
_EVERY_INTERFACE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def ollama_url(base_url: str | None = None) -> str:
    """Ollama's URL including any user name and password, for passing to another program."""
    address = ollama_address(base_url)
    return address.url.replace("://", f"://{address.login}@", 1) if address.login else address.url


def ollama_address(base_url: str | None = None) -> Address:
    """Ollama's address, from `base_url` or else OLLAMA_HOST. Both accept the same forms that Ollama does."""
    address = Address.parse((base_url or os.environ.get("OLLAMA_HOST", "")).strip().strip("\"'").strip())
    given = address.url
    scheme, has_scheme, rest = given.partition("://")
    if not has_scheme:
        scheme, rest = "http", given
    authority, slash, path = rest.partition("/")
    if ":" in authority and _ip(authority):
        authority = f"[{authority}]"
    try:
        default_port = {"http": 80, "https": 443}[scheme.lower()] if has_scheme else PORT
        parts = urlsplit(f"//{authority}")
        port = parts.port or default_port
    except (KeyError, ValueError):
        source = "base_url" if base_url else "OLLAMA_HOST"
        raise UsageError(
            Message(
                "{source} is {given!r}. Write it as HOST, HOST:PORT or http://HOST:PORT.",
                source=source,
                given=given,
            )
        ) from None
    host = parts.hostname or ""
    host = _EVERY_INTERFACE.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    return replace(address, url=f"{scheme.lower()}://{host}:{port}{slash}{path}".rstrip("/"))


def is_loopback(url: str) -> bool:
    """Whether the URL points to this machine, in which case requests must not go through a proxy."""
    host = urlsplit(url).hostname or ""
    address = _ip(host)
    if address:
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def under_wsl() -> bool:
    return "WSL_DISTRO_NAME" in os.environ or "microsoft" in platform.release().lower()


def unreachable(url: str) -> str:
    """The error message, with advice, for when Ollama does not answer at `url`."""
    problem = Message("Ollama does not answer at {url}.", url=without_credentials(url))
    if not is_loopback(url):
        return Message(
            "{problem} Run `OLLAMA_HOST=0.0.0.0 ollama serve` on that machine, or correct OLLAMA_HOST here.",
            problem=problem,
        )
    fix = Message(
        "{problem} Start it with `ollama serve` (to install it, see https://ollama.com/download).",
        problem=problem,
    )
    return joined([fix, WSL_ADVICE], "\n") if under_wsl() else fix


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
