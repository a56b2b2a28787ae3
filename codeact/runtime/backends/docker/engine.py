"""Finds the Docker daemon as the `docker` command does, or else Podman's, and translates the SDK's exceptions."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import docker
from docker.constants import DEFAULT_DOCKER_API_VERSION
from docker.errors import APIError, DockerException
from docker.tls import TLSConfig
from urllib3.exceptions import HTTPError

from codeact.errors import DockerError, os_reason
from codeact.messages import Message, joined, transformed
from codeact.runtime.backends.docker.ssh import SSHAdapter

_SELECTORS = (
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_TLS",
    "DOCKER_TLS_VERIFY",
    "DOCKER_CERT_PATH",
    "CONTAINER_HOST",
    "XDG_RUNTIME_DIR",
    "HOME",
)
_SYSTEM_SOCKET = Path("/var/run/docker.sock")
_HOME_SOCKETS = (
    ".docker/run/docker.sock",
    ".docker/desktop/docker.sock",
    ".colima/default/docker.sock",
    ".orbstack/run/docker.sock",
    ".rd/docker.sock",
)
_PODMAN_SYSTEM_SOCKET = Path("/run/podman/podman.sock")
_CONNECTIONS = 64
_GREETING_SECONDS = 10
_SSH_GREETING_SECONDS = 30
_CALL_SECONDS = 120
# The exceptions of `requests` derive from OSError. It lets urllib3's exceptions through while a reply is streaming.
_FAILURES = (DockerException, OSError, HTTPError, HTTPException)

_clients: dict[tuple[str | None, ...], docker.DockerClient] = {}
# A child that shared its parent's connections would read the parent's replies.
os.register_at_fork(after_in_child=_clients.clear)


class _Endpoint(NamedTuple):
    url: str
    chosen_by: str = ""
    tls: TLSConfig | None = None
    program: str = "docker"


def client() -> docker.DockerClient:
    """This process's client for the daemon that the environment selects. Shared, so do not close it."""
    key = tuple(os.environ.get(name) for name in _SELECTORS)
    return _clients.get(key) or _clients.setdefault(key, _discover())


@contextmanager
def docker_errors(doing: Message) -> Iterator[None]:
    """Raise a failure of Docker as `DockerError`. `doing` reads like "starting the sandbox"."""
    try:
        yield
    except APIError as error:
        raise DockerError(
            Message("Docker failed while {doing}: {error}", doing=doing, error=_reason(error))
        ) from error
    except _FAILURES as error:
        raise DockerError(
            Message(
                "Docker failed while {doing}: {error}. Check that it is running, with `codeact doctor`.",
                doing=doing,
                error=_reason(error),
            )
        ) from error


def _discover() -> docker.DockerClient:
    with docker_errors(Message("reading its settings")):
        endpoints = _endpoints()
    failures = {}
    for endpoint in endpoints:
        try:
            return _connect(endpoint)
        except (*_FAILURES, ValueError) as error:
            failures[endpoint] = _root_cause(error)
    raise DockerError(_explain(failures))


def _endpoints() -> list[_Endpoint]:
    """The daemons to try, in order. If the user chose one, only that is tried, so their files never go to another."""
    if host := os.environ.get("DOCKER_HOST"):
        return [_Endpoint(host, "DOCKER_HOST", _environment_tls())]
    name = os.environ.get("DOCKER_CONTEXT") or _active_context()
    if name != "default":
        return [_context(name)]
    runtime = Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}")
    others = [runtime / "docker.sock", *(Path.home() / path for path in _HOME_SOCKETS)]
    sockets = (_SYSTEM_SOCKET, *filter(os.path.exists, others))
    return [*(_Endpoint(f"unix://{path}") for path in sockets), *_podman_endpoints(runtime)]


def _podman_endpoints(runtime: Path) -> list[_Endpoint]:
    if host := os.environ.get("CONTAINER_HOST"):
        return [_Endpoint(host, "CONTAINER_HOST", program="podman")]
    sockets = (
        runtime / "podman/podman.sock",
        _PODMAN_SYSTEM_SOCKET,
        # The sockets of `podman machine`, in versions 5 and 4.
        Path(tempfile.gettempdir(), "podman/podman-machine-default-api.sock"),
        Path.home() / ".local/share/containers/podman/machine/podman.sock",
    )
    return [_Endpoint(f"unix://{path}", program="podman") for path in sockets if _is_trusted(path)]


def _is_trusted(socket: Path) -> bool:
    """Whether the socket exists and belongs to this user or root. Anyone could have put one in a shared folder."""
    try:
        return socket.stat().st_uid in (0, os.getuid())
    except OSError:
        return False


def _config_folder() -> Path:
    return Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")


def _active_context() -> str:
    try:
        config = json.loads((_config_folder() / "config.json").read_bytes())
        return str(config.get("currentContext") or "default")
    except (OSError, ValueError, AttributeError):
        return "default"


def _context(name: str) -> _Endpoint:
    # Read the context directly, because the SDK cannot find the contexts folder unless there is a config.json next
    # to it.
    contexts, key = _config_folder() / "contexts", hashlib.sha256(os.fsencode(name)).hexdigest()
    try:
        settings = json.loads((contexts / "meta" / key / "meta.json").read_bytes())["Endpoints"]["docker"]
        host, verify = str(settings["Host"]), not settings.get("SkipTLSVerify")
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise DockerError(
            Message(
                "The Docker context {name!r} is missing or unreadable. Choose one from `docker context ls`.",
                name=name,
            )
        ) from error
    keys = contexts / "tls" / key / "docker"
    return _Endpoint(
        host, Message("the context {name!r}", name=name), _tls(keys, verify) if keys.is_dir() else None
    )


def _environment_tls() -> TLSConfig | None:
    verify = bool(os.environ.get("DOCKER_TLS_VERIFY"))
    if not verify and not os.environ.get("DOCKER_TLS"):
        return None
    return _tls(Path(os.environ.get("DOCKER_CERT_PATH") or _config_folder()), verify)


def _tls(folder: Path, verify: bool) -> TLSConfig:
    authority, certificate, key = (folder / name for name in ("ca.pem", "cert.pem", "key.pem"))
    return TLSConfig(
        client_cert=(str(certificate), str(key)) if certificate.exists() else None,
        ca_cert=str(authority) if authority.exists() else None,
        verify=verify,
    )


def _connect(endpoint: _Endpoint) -> docker.DockerClient:
    if endpoint.url.startswith("ssh://"):
        adapter = SSHAdapter(endpoint.url, endpoint.program, _CONNECTIONS)
        greeting = _client_over(adapter, DEFAULT_DOCKER_API_VERSION).version(api_version=False)
        found = _client_over(adapter, greeting["ApiVersion"])
    else:
        found = docker.DockerClient(
            base_url=endpoint.url,
            tls=endpoint.tls or False,
            version="auto",
            timeout=_GREETING_SECONDS,
            max_pool_size=_CONNECTIONS,
        )
    found.api.timeout = _CALL_SECONDS
    # Without this, the SDK would attach to a container with no timeout.
    found.api.post = partial(found.api.post, timeout=_CALL_SECONDS)  # type: ignore[method-assign]
    return found


def _client_over(adapter: SSHAdapter, version: str) -> docker.DockerClient:
    # Given a version, the SDK does not connect, so this socket is never opened.
    found = docker.DockerClient(f"unix://{os.devnull}", version, timeout=_SSH_GREETING_SECONDS)
    found.api.mount(found.api.base_url, adapter)
    return found


def _explain(failures: dict[_Endpoint, BaseException]) -> str:
    reasons = (
        Message("{url} ({reason})", url=place.url, reason=_reason(error)) for place, error in failures.items()
    )
    tried = joined(reasons, "; ")
    advice: str
    last = list(failures)[-1]
    denied = {endpoint.program for endpoint, error in failures.items() if isinstance(error, PermissionError)}
    if last.url.startswith("ssh://"):
        advice = Message(
            "That address comes from {chosen_by}. `ssh` must log in there without asking anything, "
            "and find `{program}` on the PATH.",
            chosen_by=last.chosen_by,
            program=last.program,
        )
    elif "docker" in denied:
        advice = Message("Run `sudo usermod -aG docker $USER` and log in again, or use rootless Docker.")
    elif last.chosen_by:
        advice = Message(
            "That address comes from {chosen_by}: start {program} there, or change it.",
            chosen_by=last.chosen_by,
            program=last.program.title(),
        )
    else:
        advice = Message(
            "Install Docker, or start it: open Docker Desktop, or run `sudo systemctl start docker`."
        )
        if shutil.which("podman"):
            podman = Message(
                "To use Podman, run `systemctl --user enable --now podman.socket` (on macOS, `podman machine start`)."
            )
            advice = joined([advice, podman])
    return Message("Cannot reach Docker at {tried}.\n{advice}", tried=tried, advice=advice)


def _root_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or error.__context__:
        if isinstance(error, APIError) or getattr(error, "errno", None):
            break
        error = cause
    return error


def _reason(error: BaseException) -> str:
    cause = _root_cause(error)
    text = str(getattr(cause, "explanation", None) or os_reason(cause))
    return transformed(text, lambda part: " ".join(part.split())) or type(cause).__name__
