"""A local relay that can cut, stall or garble replies. Requests always pass unchanged."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from random import Random

# These bytes are not allowed in JSON, so garbled JSON can never be valid.
_NOISE = bytes([*range(1, 9), *range(14, 28)])


@dataclass
class Trap:
    """Lets `after` pieces of replies pass, and then damages `times` pieces.

    With `attached`, it applies to a container's stream instead of Docker's API.
    """

    how: str
    rng: Random
    attached: bool = False
    after: int = 0
    times: int = 1
    sprung: int = 0


class Proxy:
    """An address is the path of a Unix socket, or a host and a port."""

    def __init__(self, address, upstream):
        self._upstream, self._lock = upstream, threading.Lock()
        self._listener = _socket_for(address)
        self._listener.bind(address)
        self._listener.listen(64)
        self.address = self._listener.getsockname()
        self.trap = None
        _beside(self._accept)

    def close(self):
        _disconnect(self._listener)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _beside(self._relay, self._listener.accept()[0])

    def _relay(self, client):
        with client, _socket_for(self._upstream) as server:
            with suppress(OSError):
                server.connect(self._upstream)
            replies = _beside(self._pass_replies, server, client)
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    server.sendall(data)
            _disconnect(client, server)
            replies.join()

    def _pass_replies(self, server, client):
        attached = False
        with suppress(OSError):
            while data := server.recv(1 << 16):
                trap = self._spring(attached)
                attached = attached or data.startswith(b"HTTP/1.1 101")
                client.sendall(_spoiled(data, trap) if trap else data)
                if trap and trap.how == "cut":
                    break
                if trap and trap.how == "stall":
                    # The client receives nothing more, not even the end of the connection.
                    while server.recv(1 << 16):
                        pass
                    return
        _disconnect(client, server)

    def _spring(self, attached):
        with self._lock:
            trap = self.trap
            if not trap or trap.attached != attached or trap.sprung == trap.times:
                return None
            trap.after -= 1
            trap.sprung += trap.after < 0
            return trap if trap.after < 0 else None


def _spoiled(data, trap):
    at = trap.rng.randrange(len(data))
    if trap.how != "garble":
        return data[: trap.rng.choice((0, at))]
    noise = bytes(trap.rng.choices(_NOISE, k=min(trap.rng.randint(1, 12), len(data) - at)))
    return data[:at] + noise + data[at + len(noise) :]


def _socket_for(address):
    return socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET)


def _disconnect(*connections):
    for connection in connections:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _beside(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
