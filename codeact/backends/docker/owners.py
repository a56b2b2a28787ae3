"""Who owns a container, and removing those whose owner is gone.

A container ends by itself when its owner's end of the channel closes. The sweep is for one that cannot:
it was never started, or is frozen.
"""

import functools
import hashlib
import os
import socket
import threading
from contextlib import suppress

from docker.errors import APIError, NotFound

from codeact.backends.docker.engine import client, docker_errors
from codeact.errors import DockerError

_MACHINE, _OWNER = "codeact.machine", "codeact.owner"
_REMOVAL_SECONDS = 30
_SWEEPER = "codeact-sweep"

_swept = threading.Event()
_unremoved: set[str] = set()


def labels() -> dict[str, str]:
    return {_MACHINE: _machine(), _OWNER: str(os.getpid())}


def remove(container: str) -> None:
    """Kill the container and wait until it is gone."""
    with docker_errors("removing the sandbox"), suppress(NotFound):
        try:
            client().api.remove_container(container, force=True, v=True)
        except APIError as error:
            if error.status_code == 409:
                client().api.wait(container, timeout=_REMOVAL_SECONDS, condition="removed")
            elif "container state improper" in str(error.explanation):
                # Podman gives up when the container stops by itself just before it is killed.
                client().api.remove_container(container, force=True, v=True)
            else:
                raise


def discard(container: str) -> None:
    """Remove the container now or, if Docker does not answer, beside the next start."""
    try:
        remove(container)
        _unremoved.discard(container)
    except DockerError:
        _unremoved.add(container)


def sweep() -> None:
    with suppress(DockerError), docker_errors("looking for abandoned sandboxes"):
        for container in client().api.containers(all=True, filters={"label": f"{_MACHINE}={_machine()}"}):
            owner = container["Labels"].get(_OWNER, "")
            if owner.isdecimal() and not _alive(int(owner)):
                _unremoved.add(container["Id"])
        _swept.set()
    for name in list(_unremoved):
        discard(name)


def sweep_if_due() -> None:
    """Sweep beside each start, until one succeeds. The thread is no daemon, so a short program finishes it."""
    if (_unremoved or not _swept.is_set()) and not any(t.name == _SWEEPER for t in threading.enumerate()):
        threading.Thread(target=sweep, name=_SWEEPER, daemon=False).start()


@functools.cache
def _machine() -> str:
    """Names the place where a process id means something: a daemon can serve several."""
    namespace = 0
    with suppress(OSError):
        namespace = os.stat("/proc/self/ns/pid").st_ino
    return hashlib.sha256(f"{socket.gethostname()} {namespace}".encode()).hexdigest()[:16]


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except (PermissionError, OverflowError):
        pass
    return True
