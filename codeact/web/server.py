"""The server: `run` it in the foreground, or use it as a context manager to have it on a thread."""

import re
import socket
from typing import Any, Self

import uvicorn

from codeact import threads
from codeact.agent import Agent
from codeact.errors import UsageError
from codeact.web.app import build_app
from codeact.web.options import ServerOptions
from codeact.web.security import Keys
from codeact.web.session_manager import Hub
from codeact.web.tokens import Tokens, new_token

_GRACE_SECONDS = 5


class Server:
    """It listens from the moment that it is made. `options` are those of `ServerOptions`; port 0 is any free one.

    `token` is for whoever starts it, and by default is new each time. `link` opens the page with it.
    """

    def __init__(self, agent: Agent, *, token: str | None = None, **options: Any) -> None:
        chosen = ServerOptions(**options)
        if token is not None and not re.fullmatch(r"[\w.~-]{16,}", token, re.ASCII):
            raise UsageError(
                "The server's token needs at least 16 letters, digits or dashes. Or leave it unset."
            )
        self.token = token or new_token()
        hub = Hub(agent, chosen)
        config = uvicorn.Config(
            build_app(hub, Keys(self.token, Tokens(hub.store.home))),
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        self._server, self._socket = _Uvicorn(config, hub), _listen(chosen.host, chosen.port)
        host = "127.0.0.1" if chosen.host == "0.0.0.0" else "::1" if chosen.host == "::" else chosen.host
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        # A fragment is never sent, so the token is in no log.
        self.link = f"{self.url}/#token={self.token}"

    def run(self) -> None:
        """Serve until the process is told to end. Every open session is then closed."""
        with self._socket:
            self._server.run([self._socket])

    def __enter__(self) -> Self:
        self._running = threads.start(self.run, "server")
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._running.result()


class _Uvicorn(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, hub: Hub) -> None:
        super().__init__(config)
        self._hub = hub

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # It waits for open responses, and streams of events end only when they see this.
        self._hub.closing.set()
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        raise UsageError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None
    # asyncio sets this only on sockets of its own making, and without it each small reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
