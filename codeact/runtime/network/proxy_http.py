"""The proxy's HTTP handling. Each connection carries one request, which is forwarded or opens a tunnel."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

import h11

from codeact.messages import Message, text_of
from codeact.runtime.backends.allow_list import plain_host
from codeact.runtime.network.proxy_routes import Refusal, Route

#: Connects to a scheme, host and port, or raises `Refusal`.
Connect = Callable[[str, str, int], tuple[Route, socket.socket]]

_PIECE = 1 << 16
# Hop-by-hop headers are not forwarded. `Host` is rewritten, so that it cannot name a site that is not on the
# allow-list.
_NOT_PASSED = {b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade"}
_NOT_PASSED |= {b"host", b"expect"}
_CLOSE = (b"Connection", b"close")


class _Peer:
    """The socket to the cell or to the server, with its HTTP state."""

    def __init__(self, connection: socket.socket, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.socket, self.http = connection, h11.Connection(role)

    def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.socket.recv(_PIECE))
        return event

    def send(self, event: h11.Event) -> None:
        self.socket.sendall(self.http.send(event) or b"")

    def response(self) -> h11.Response:
        while isinstance(event := self.next(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise h11.RemoteProtocolError("no response")
        return event

    def pass_body(self, to: "_Peer") -> None:
        while isinstance(event := self.next(), h11.Data):
            to.send(event)
        to.send(h11.EndOfMessage())


def serve(connection: socket.socket, connect: Connect, on_refusal: Callable[[str], object]) -> None:
    """Answer the request that comes on a cell's connection."""
    cell = _Peer(connection, h11.SERVER)
    with suppress(OSError, h11.ProtocolError):
        try:
            _forward(cell, connect)
        except Refusal as refusal:
            on_refusal(text_of(refusal))
            # Put the reason in the status line too, because clients show that in their errors and seldom show the
            # body.
            reason = text_of(refusal).encode("ascii", "replace")
            headers = [(b"Content-Length", b"%d" % len(reason)), _CLOSE]
            cell.send(h11.Response(status_code=refusal.status, headers=headers, reason=reason))
            cell.send(h11.Data(reason))


def _forward(cell: _Peer, connect: Connect) -> None:
    request = cell.next()
    if not isinstance(request, h11.Request):
        return
    tunnel, target = request.method == b"CONNECT", request.target.decode()
    try:
        url = urlsplit(f"https://{target}" if tunnel else target)
        host, port = plain_host(url.hostname or ""), url.port or (443 if tunnel else 80)
    except ValueError:
        host = None
    if not host or (not tunnel and url.scheme != "http"):
        raise Refusal(Message("Only http:// and https:// URLs can be reached."), 400)
    route, connection = connect(url.scheme, host, port)
    with connection:
        server = _Peer(connection, h11.CLIENT)
        if tunnel:
            _tunnel(cell, server, route)
        else:
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            _exchange(cell, server, route, request, path)


def _exchange(cell: _Peer, server: _Peer, route: Route, request: h11.Request, path: str) -> None:
    site = route.authority.removesuffix(":80")
    headers = [(b"Host", site.encode()), *_passed(request), *route.proxy_headers, _CLOSE]
    target = f"http://{site}{path}" if route.proxy else path
    server.send(h11.Request(method=request.method, target=target, headers=headers))
    if cell.http.they_are_waiting_for_100_continue:
        cell.send(h11.InformationalResponse(status_code=100, headers=[]))
    cell.pass_body(server)
    response = server.response()
    headers = [*_passed(response), _CLOSE]
    cell.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=headers))
    server.pass_body(cell)


def _passed(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in _NOT_PASSED]


def _tunnel(cell: _Peer, server: _Peer, route: Route) -> None:
    cell.next()
    if route.proxy:
        headers = [(b"Host", route.authority.encode()), *route.proxy_headers]
        server.send(h11.Request(method="CONNECT", target=route.authority, headers=headers))
        server.send(h11.EndOfMessage())
        if not 200 <= (status := server.response().status_code) < 300:
            raise Refusal(
                Message(
                    "The user's proxy answered {status} for {authority}.",
                    status=status,
                    authority=route.authority,
                ),
                502,
            )
    cell.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
    server.socket.sendall(cell.http.trailing_data[0])
    cell.socket.sendall(server.http.trailing_data[0])
    with selectors.DefaultSelector() as selector:
        selector.register(cell.socket, selectors.EVENT_READ, server.socket)
        selector.register(server.socket, selectors.EVENT_READ, cell.socket)
        while True:
            for ready, _ in selector.select():
                source = cell.socket if ready.fileobj is cell.socket else server.socket
                if not (data := source.recv(_PIECE)):
                    return
                ready.data.sendall(data)
