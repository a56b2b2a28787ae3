"""Relays connections to the sandbox's proxy port over the link, to the real proxy on the host.

Nothing is checked here, since a cell could replace this code. The host does all the checking.
"""

import os
import secrets
import select
import socket
import threading
from contextlib import suppress

from sandbox import link
from sandbox.frames import Frame

_PIECE = 1 << 17
# The host sends data only when it is polled. An idle connection polls less and less often.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05


def start() -> None:
    """Listen on the proxy port in this process, if the sandbox has an allow-list."""
    if port := os.environ.get("CODEACT_PROXY_PORT"):
        listener = socket.create_server(("127.0.0.1", int(port)))
        threading.Thread(target=_accept, args=(listener,), daemon=True).start()


def fields(request: Frame) -> Frame:
    """The fields of a request from the link that are forwarded to the host."""
    return {
        "connection": str(request["connection"])[:100],
        "new": bool(request["new"]),
        "closed": bool(request["closed"]),
    }


def _accept(listener: socket.socket) -> None:
    while True:
        client, _ = listener.accept()
        with suppress(RuntimeError):
            threading.Thread(target=_relay_connection, args=(client,), daemon=True).start()


def _relay_connection(client: socket.socket) -> None:
    name, new, unsent, pause = secrets.token_hex(8), True, b"", _SHORTEST_PAUSE
    readable = select.poll()
    readable.register(client, select.POLLIN)
    with client, suppress(OSError, EOFError):
        client.settimeout(None)
        while True:
            closed = False
            if not unsent and readable.poll(pause * 1000):
                with suppress(ConnectionError):
                    unsent = client.recv(_PIECE)
                closed = not unsent
            answer, received = link.request("network", unsent, connection=name, new=new, closed=closed)
            if (taken := answer.get("taken")) is None:
                return
            new, unsent = False, unsent[taken:]
            # If the client has disconnected, the next iteration tells the host.
            with suppress(ConnectionError):
                client.sendall(received)
            pause = 0 if taken or received else min(max(2 * pause, _SHORTEST_PAUSE), _LONGEST_PAUSE)
