"""Reaches a daemon on another machine through the `ssh` program, as the `docker` command does.

The SDK's own SSH transport is not used, because it has no real socket: its reads wait for a full buffer, and
cannot time out.
"""

import errno
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from docker.transport import UnixHTTPAdapter
from urllib3 import HTTPConnectionPool
from urllib3.connection import HTTPConnection

from codeact import threads
from codeact.errors import os_reason
from codeact.messages import Message

_CONNECT_SECONDS = 20
_EXIT_SECONDS = 2


class SSHAdapter(UnixHTTPAdapter):
    """Sends every request to the daemon at `url`. `program` is "docker" or "podman", on that machine."""

    def __init__(self, url: str, program: str, connections: int) -> None:
        super().__init__("")
        self._pool = _Pool("localhost", maxsize=connections, command=_command(url, program))

    def get_connection(self, url: str | bytes, proxies: object = None) -> Any:
        return self._pool

    def close(self) -> None:
        self._pool.close()


class _Connection(HTTPConnection):
    """One end of a socket pair, whose other end is the stdin and stdout of an `ssh`."""

    def __init__(self, *arguments: Any, command: list[str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._command = command

    def connect(self) -> None:
        ours, theirs = socket.socketpair()
        ours.settimeout(self.timeout if isinstance(self.timeout, int | float) else None)
        self.sock = ours
        with theirs:
            try:
                # Start ssh in a new session, so that Ctrl-C interrupts the cell without killing the connection.
                ssh = subprocess.Popen(
                    self._command,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except OSError as error:
                raise OSError(
                    error.errno, Message("cannot run ssh: {reason}", reason=os_reason(error))
                ) from None
        self._ssh, self._stderr = ssh, threads.start(lambda: ssh.communicate()[1], "ssh")

    def request(self, *arguments: Any, **options: Any) -> None:
        with self._explained():
            super().request(*arguments, **options)

    def getresponse(self) -> Any:
        with self._explained():
            return super().getresponse()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Adds the last line of stderr to the error when `ssh` has ended, and kills an `ssh` that is stuck."""
        try:
            yield
        except TimeoutError:
            self._ssh.kill()
            raise
        except ConnectionError:
            with suppress(TimeoutError):
                if said := self._stderr.result(_EXIT_SECONDS).decode(errors="replace").strip():
                    raise ConnectionError(errno.ECONNRESET, said.splitlines()[-1]) from None
            raise


class _Pool(HTTPConnectionPool):
    ConnectionCls = _Connection


def _command(url: str, program: str) -> list[str]:
    address = urlsplit(url)
    if not address.hostname or address.password:
        raise ValueError(Message("write it as ssh://[user@]host[:port][/socket], with no password"))
    option = "--url" if program == "podman" else "--host"
    socket_path = [option, f"unix://{unquote(address.path)}"] if address.path.strip("/") else []
    return [
        "ssh",
        "-T",
        *("-o", "BatchMode=yes", "-o", f"ConnectTimeout={_CONNECT_SECONDS}"),
        # This makes `ssh` exit when the other machine is gone, and keeps an idle connection open.
        *("-o", f"ServerAliveInterval={_CONNECT_SECONDS}"),
        *(("-l", unquote(address.username)) if address.username else ()),
        *(("-p", str(address.port)) if address.port else ()),
        "--",
        address.hostname,
        shlex.join([program, *socket_path, "system", "dial-stdio"]),
    ]
