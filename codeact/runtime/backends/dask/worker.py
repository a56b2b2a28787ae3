"""The code that runs on a Dask worker. It starts containers on the local daemon, and relays their bytes."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from codeact import threads
from codeact.errors import CodeActError, DockerError
from codeact.messages import Message
from codeact.runtime.backends.docker import containers
from codeact.runtime.backends.docker.attach import AttachedSocket
from codeact.runtime.backends.docker.containers import LocalDocker

#: A caller that has been silent this long is assumed to be dead, and its containers are removed.
LEASE_SECONDS = 20.0
_SEND_SECONDS = 30
_READ_BYTES = 4 << 20


@dataclass
class RemoteContainer:
    """A container that this worker runs for a batch."""

    batch: str
    socket: AttachedSocket
    #: The number of the message that is next to be sent.
    turn: int = 0
    sent: threading.Condition = field(default_factory=threading.Condition)


_containers: dict[str, RemoteContainer] = {}
_leases: dict[str, float] = {}
_lock = threading.Lock()


async def codeact_container(action: str, *arguments: Any) -> Any:
    """The entry point that callers run on a worker. Errors are returned, because Dask would log a raised one."""

    def act() -> Any:
        try:
            return _ACTIONS[action](*arguments)
        except CodeActError as error:
            return error

    # Use a separate thread, so that the worker's event loop stays free to send its heartbeat.
    return await asyncio.wrap_future(threads.start(act, "remote-container"))


def _renew(batch: str) -> None:
    with _lock:
        if batch not in _leases:
            threads.start(lambda: _await_expiry(batch), "lease")
            logging.getLogger("distributed.worker").addFilter(_not_routine)
        _leases[batch] = time.monotonic() + LEASE_SECONDS


def _launch(batch: str, *arguments: Any) -> str:
    container, attached = containers.start(*arguments)
    attached.settimeout(_SEND_SECONDS)
    _containers[container] = RemoteContainer(batch, attached)
    _renew(batch)
    return container


def _exchange(container: str, number: int, data: bytes, seconds: float) -> bytes | None:
    """Send `data`, then return what arrives within `seconds`: `None` if nothing does, or b"" if the container
    ended.
    """
    if (remote := _containers.get(container)) is None:
        raise DockerError(Message("A Dask worker no longer has the job's container. Run the batch again."))
    try:
        # Calls can arrive out of order, so wait for this message's turn.
        with remote.sent:
            if not remote.sent.wait_for(lambda: remote.turn == number, _SEND_SECONDS):
                return b""
            remote.turn += 1
            remote.sent.notify_all()
            remote.socket.sendall(data)
        if not seconds:
            return None
        return remote.socket.recv(_READ_BYTES) if remote.socket.readable(seconds) else None
    except (OSError, ValueError):
        return b""


def _remove(container: str) -> None:
    if remote := _containers.pop(container, None):
        remote.socket.close()
        containers.discard(container)


def _end(batch: str) -> None:
    for container, remote in list(_containers.items()):
        if remote.batch == batch:
            _remove(container)
    # A worker that was killed between creating a container and starting it leaves a container that never exits.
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
    """A log filter that drops Dask's line for each call of `codeact_container`, since every job makes several."""
    return record.levelno > logging.INFO or record.args != (codeact_container.__name__,)


_ACTIONS: dict[str, Callable[..., Any]] = {
    "capacity": lambda limits: LocalDocker().capacity(limits),
    "scan": lambda mount, store: LocalDocker().scan(mount, store),
    "image_ids": lambda image: LocalDocker().image_ids(image),
    "renew": _renew,
    "launch": _launch,
    "exchange": _exchange,
    "remove": _remove,
    "end": _end,
}
