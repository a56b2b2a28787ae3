"""The socket that is attached to a container's stdin, stdout and stderr."""

import os
import select
import socket
import weakref
from contextlib import suppress
from typing import Any

from codeact.errors import DockerError
from codeact.messages import Message
from codeact.runtime.backends.docker.engine import client

# Without an empty `detachKeys`, Podman detaches when a file contains the bytes of Ctrl-P, Ctrl-Q, even with no
# terminal.
_STREAMS = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1, "detachKeys": ""}

_open: "weakref.WeakSet[AttachedSocket]" = weakref.WeakSet()


class AttachedSocket:
    """The `Socket` of a container on this process's daemon. Closing it ends the container."""

    def __init__(self, container: str) -> None:
        try:
            self._attached: Any = client().api.attach_socket(container, params=_STREAMS)
        except AttributeError:
            # The SDK gets the socket from the HTTP response, which has none if Docker already closed the
            # connection.
            raise DockerError(Message("Docker hung up while starting the sandbox. Try again.")) from None
        self._socket: socket.socket = getattr(self._attached, "_sock", self._attached)
        _open.add(self)

    def settimeout(self, seconds: float) -> None:
        self._socket.settimeout(seconds)

    def sendall(self, data: bytes) -> None:
        self._socket.sendall(data)

    def recv(self, size: int) -> bytes:
        return self._socket.recv(size)

    def readable(self, seconds: float) -> bool:
        """Whether there is output, or the container has ended, within `seconds`."""
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        # Polling cannot see what TLS has already decrypted.
        return bool(getattr(self._socket, "pending", lambda: 0)() or poller.poll(seconds * 1000))

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        for part in (getattr(self._attached, "_response", None), self._attached, self._socket):
            with suppress(OSError, ValueError, AttributeError):
                part.close()  # type: ignore[union-attr]

    def close_in_child(self) -> None:
        """Close a forked child's copy of the socket.

        Left open, it would keep the container alive after its owner exits.
        """
        with suppress(OSError, AttributeError):
            os.close(self._socket.detach())


def _close_all_in_child() -> None:
    for attached in list(_open):
        attached.close_in_child()


os.register_at_fork(after_in_child=_close_all_in_child)
