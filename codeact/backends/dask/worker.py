"""What runs on a Dask worker: it starts containers on its own daemon, and passes their bytes on unread."""

import asyncio
import logging
import select
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from codeact import threads
from codeact.backends.base import ThisMachine
from codeact.backends.docker import containers
from codeact.backends.docker.containers import Launched
from codeact.errors import CodeActError, DockerError
from codeact.runtime.channel import Channel

#: A caller that has been silent this long is taken for dead, and its containers are removed.
LEASE_SECONDS = 20.0
_SEND_SECONDS = 30
_READ_BYTES = 4 << 20


@dataclass
class _Berth:
    batch: str
    container: Launched
    channel: Channel
    socket: socket.socket
    #: The number of the parcel that is next to be sent.
    turn: int = 0
    sent: threading.Condition = field(default_factory=threading.Condition)


_berths: dict[str, _Berth] = {}
_leases: dict[str, float] = {}
_lock = threading.Lock()


async def codeact_berth(action: str, *arguments: Any) -> Any:
    """The one function that callers run here. A failure is returned, since Dask would log a raised one."""

    def act() -> Any:
        try:
            return _ACTIONS[action](*arguments)
        except CodeActError as error:
            return error

    # Not on the worker's event loop, which has its heartbeat to keep.
    return await asyncio.wrap_future(threads.start(act, "berth"))


def _renew(batch: str) -> None:
    with _lock:
        if batch not in _leases:
            threads.start(lambda: _await_expiry(batch), "lease")
            logging.getLogger("distributed.worker").addFilter(_not_routine)
        _leases[batch] = time.monotonic() + LEASE_SECONDS


def _launch(batch: str, *arguments: Any) -> str:
    container = ThisMachine().launch(*arguments)
    raw = getattr(container.attached, "_sock", container.attached)
    raw.settimeout(_SEND_SECONDS)
    _berths[container.id] = _Berth(batch, container, Channel(container.attached), raw)
    _renew(batch)
    return container.id


def _exchange(container: str, number: int, data: bytes, seconds: float) -> bytes | None:
    """Send `data`, then give what arrives within `seconds`: `None` for nothing, and no bytes for the end."""
    if (berth := _berths.get(container)) is None:
        raise DockerError("A Dask worker no longer has the job's container. Run the batch again.")
    try:
        # Two calls may overtake each other on their way here.
        with berth.sent:
            if not berth.sent.wait_for(lambda: berth.turn == number, _SEND_SECONDS):
                return b""
            berth.turn += 1
            berth.sent.notify_all()
            berth.socket.sendall(data)
        if not seconds:
            return None
        # Polling cannot see what TLS has already decrypted.
        poller = select.poll()
        poller.register(berth.socket, select.POLLIN)
        buffered = getattr(berth.socket, "pending", lambda: 0)()
        return berth.socket.recv(_READ_BYTES) if buffered or poller.poll(seconds * 1000) else None
    except (OSError, ValueError):
        return b""


def _remove(container: str) -> None:
    if berth := _berths.pop(container, None):
        berth.channel.close()
        berth.container.remove()


def _end(batch: str) -> None:
    for container, berth in list(_berths.items()):
        if berth.batch == batch:
            _remove(container)
    # A worker that was killed between making a container and starting it has left one that cannot end itself.
    containers.sweep()


def _await_expiry(batch: str) -> None:
    while True:
        with _lock:
            if (left := _leases[batch] - time.monotonic()) <= 0:
                del _leases[batch]
                break
        time.sleep(left)
    with suppress(CodeActError):
        _end(batch)


def _not_routine(record: logging.LogRecord) -> bool:
    """Dask logs each such call, and there are several for every job."""
    return record.levelno > logging.INFO or record.args != (codeact_berth.__name__,)


_ACTIONS: dict[str, Callable[..., Any]] = {
    "capacity": lambda limits: ThisMachine().capacity(limits),
    "renew": _renew,
    "launch": _launch,
    "exchange": _exchange,
    "remove": _remove,
    "end": _end,
}
