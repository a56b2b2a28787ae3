"""The socket over which a kernel, or any process that it starts, sends requests to the supervisor.

Each request uses its own connection, so a process that dies in the middle of one cannot corrupt the others.
"""

import socket
from collections.abc import Callable
from contextlib import suppress

from sandbox import frames
from sandbox.frames import Frame

# An abstract address needs no file, so neither a full disk nor a cell that deletes files can break it.
_ADDRESS = "\0codeact-link"
_TIMEOUT_SECONDS = 10.0

Handler = Callable[[Frame, bytes], tuple[Frame, bytes]]


def request(kind: str, body: bytes | memoryview = b"", **fields: object) -> tuple[Frame, bytes]:
    data = frames.encode({**fields, "kind": kind}, body)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(None)
        connection.connect(_ADDRESS)
        connection.sendall(data)
        return frames.decode(connection.recv)


def listen() -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_ADDRESS)
    listener.listen(128)
    listener.setblocking(False)
    return listener


def serve(listener: socket.socket, handler: Handler) -> None:
    """Answer one request. An incomplete or malformed request is dropped."""
    with suppress(Exception), listener.accept()[0] as peer:
        peer.settimeout(_TIMEOUT_SECONDS)
        peer.sendall(frames.encode(*handler(*frames.decode(peer.recv))))
