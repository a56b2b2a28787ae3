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

from codeact.container.engine import client, docker_errors
from codeact.errors import DockerError

_MACHINE, _OWNER = "codeact.machine", "codeact.owner"
_REMOVAL_SECONDS = 30


def labels() -> dict[str, str]:
    return {_MACHINE: _machine(), _OWNER: str(os.getpid())}


def remove(container: str) -> None:
    """Kill the container and wait until it is gone."""
    with docker_errors("removing the sandbox"), suppress(NotFound):
        try:
            client().api.remove_container(container, force=True, v=True)
        except APIError as error:
            if error.status_code != 409:
                raise
            client().api.wait(container, timeout=_REMOVAL_SECONDS, condition="removed")


def sweep() -> None:
    with suppress(DockerError), docker_errors("looking for abandoned sandboxes"):
        for container in client().api.containers(all=True, filters={"label": f"{_MACHINE}={_machine()}"}):
            owner = container["Labels"].get(_OWNER, "")
            if owner.isdigit() and not _alive(int(owner)):
                remove(container["Id"])


@functools.cache
def sweep_once() -> None:
    """Sweep beside this process's first start. The thread is no daemon, so a short program finishes it."""
    threading.Thread(target=sweep, name="codeact-sweep", daemon=False).start()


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
