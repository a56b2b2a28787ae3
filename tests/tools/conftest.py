import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Site(ThreadingHTTPServer):
    """A server on loopback. A page is bytes, or a function of the handler."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.pages, self.requests = f"http://127.0.0.1:{self.server_port}", {}, []
        self.over = threading.Event()

    def serve(self, path, body=b"", status=200, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = lambda handler: handler.answer(status, body, named)
        return self.url + path

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        self.server.pages.get(self.path, lambda handler: handler.answer(404, b"", {}))(self)

    do_HEAD = do_POST = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    real = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == "127.0.0.1", f"a test looked up {host}"
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()
