"""The proxy behind `Limits(network=[...])`. It runs on the host, and a cell's bytes reach it over the channel."""

import socket
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from codeact import threads
from codeact.errors import UsageError
from codeact.messages import Message
from codeact.runtime.backends.limits import size_in_bytes, spell_size
from codeact.runtime.channel import NetworkFrame
from codeact.runtime.manifest import CHUNK
from codeact.runtime.network import proxy_http
from codeact.runtime.network.proxy_routes import Refusal, Route, Routes, authority
from codeact.settings import Settings

MAX_OPEN, MAX_CONNECTIONS = 32, 1000
_MAX_NOTES = 10


class CellProxy:
    """The network connections of one cell, which are closed when it ends.

    Each connection is a socket pair: the cell's bytes go in at the near end, and a thread serves the far end.

    Before each connection is made, `on_connection` is called with whether it is allowed and a description.
    """

    def __init__(self, entries: Sequence[str], on_connection: Callable[[bool, str], object]) -> None:
        settings = Settings()
        self._routes, self._on_connection = Routes(entries, settings.download_allow), on_connection
        try:
            self._cap = size_in_bytes(settings.download_size)
        except ValueError as error:
            raise UsageError(Message("The download size limit is invalid: {error}.", error=error)) from None
        self._open: dict[str, socket.socket] = {}
        self._outside: list[socket.socket] = []
        self._serving: set[socket.socket] = set()
        self._bytes = self._count = 0
        self._closed = False
        self._refusals: deque[str] = deque()
        self._told: set[str] = set()

    def exchange(self, frame: NetworkFrame, sent: bytes) -> tuple[int | None, bytes]:
        """Forward bytes from the cell.

        Returns how many were accepted (`None` once closed), and the bytes for the cell.
        """
        if frame.new and frame.connection not in self._open:
            self._accept(frame.connection)
        if not (near := self._open.get(frame.connection)):
            return None, b""
        taken, received, ended = 0, b"", frame.closed
        try:
            taken = near.send(sent) if sent else 0
        except BlockingIOError:
            pass
        except OSError:
            # The serving thread replied without reading the whole request. Discard the rest, so that the cell goes
            # on to read the reply.
            taken = len(sent)
        try:
            received = near.recv(CHUNK)
            ended = ended or not received
        except BlockingIOError:
            pass
        except OSError:
            ended = True
        self._bytes += taken + len(received)
        if self._bytes > self._cap:
            self._refuse(
                Message(
                    "The cell's connections carried more than {cap}, so they were cut. The user can raise the "
                    "cap, with CODEACT_DOWNLOAD_SIZE.",
                    cap=spell_size(self._cap),
                )
            )
            ended = True
        if ended:
            self._open.pop(frame.connection).close()
            return None, b""
        return taken, received

    def take_notes(self) -> list[str]:
        """Remove and return the refusals that have not yet been added to the cell's output."""
        return [self._refusals.popleft() for _ in range(len(self._refusals))]

    def close(self) -> None:
        """End every connection."""
        self._closed = True
        for near in self._open.values():
            near.close()
        for outside in list(self._outside):
            with suppress(OSError):
                outside.shutdown(socket.SHUT_RDWR)

    def _accept(self, name: str) -> None:
        self._count += 1
        if self._count > MAX_CONNECTIONS or max(len(self._open), len(self._serving) // 2) >= MAX_OPEN:
            self._refuse(
                Message(
                    "A cell may make {max_connections:,} connections, and {max_open} at once.",
                    max_connections=MAX_CONNECTIONS,
                    max_open=MAX_OPEN,
                )
            )
            return
        near, far = socket.socketpair()
        near.setblocking(False)
        self._open[name] = near
        self._serving.add(far)

        def serve() -> None:
            try:
                proxy_http.serve(far, self._connect, self._note)
            finally:
                self._serving.remove(far)
                far.close()

        threads.start(serve, "proxy")

    def _connect(self, scheme: str, host: str, port: int) -> tuple[Route, socket.socket]:
        try:
            route = self._routes.find(scheme, host, port)
        except Refusal as refusal:
            self._on_connection(
                False, Message("{subject}: {problem}", subject=authority(host, port), problem=refusal)
            )
            raise
        self._on_connection(True, f"{scheme}://{route.authority} ({', '.join(route.addresses) or 'proxy'})")
        outside = route.connect()
        outside.settimeout(None)
        self._outside.append(outside)
        if self._closed:
            outside.close()
        return route, outside

    def _refuse(self, reason: str) -> None:
        if reason not in self._told and len(self._told) < _MAX_NOTES:
            self._on_connection(False, reason)
        self._note(reason)

    def _note(self, reason: str) -> None:
        if reason not in self._told and len(self._told) < _MAX_NOTES:
            self._told.add(reason)
            self._refusals.append(reason)
