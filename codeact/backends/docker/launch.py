"""Starts a locked-down container, attached to its stdin and stdout."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from codeact.backends.docker import containers, owners
from codeact.backends.docker.engine import client, docker_errors
from codeact.errors import DockerError
from codeact.runtime.limits import Limits

# Even with no terminal, Podman would take the bytes of Ctrl-P, Ctrl-Q in a file as the order to detach.
_STREAMS = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1, "detachKeys": ""}


class Launched(NamedTuple):
    """A running container. `attached` is a socket to it, or wraps one."""

    id: str
    attached: Any
    remove: Callable[[], object]


#: Takes the image, the limits and the mounts.
Launcher = Callable[[str | None, Limits, Mapping[str, Path]], Launched]


def launch(
    image: str | None, limits: Limits, mounts: Mapping[str, Path], command: Sequence[str] = ()
) -> Launched:
    """On this process's own daemon. Without a `command`, the container runs its image's."""
    container = containers.create(image, limits, mounts, command)
    try:
        with docker_errors("starting the sandbox"):
            attached = _attach(container)
            client().api.start(container)
    except BaseException:
        owners.discard(container)
        raise
    owners.sweep_if_due()
    return Launched(container, attached, partial(owners.discard, container))


def _attach(container: str) -> Any:
    try:
        return client().api.attach_socket(container, params=_STREAMS)
    except AttributeError:
        # The SDK digs the socket out of the reply, and a reply that has ended has none.
        raise DockerError("Docker hung up while starting the sandbox. Try again.") from None
