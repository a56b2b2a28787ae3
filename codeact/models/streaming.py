"""Read a model's stream under deadlines, and hang up on it at any moment.

A read from a silent server cannot be interrupted, so a thread reads, and hanging up shuts its socket.
"""

import contextvars
import queue
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from codeact.errors import ModelError
from codeact.models.completions import Cancelled

T = TypeVar("T")

POLL_SECONDS = 0.05


class StreamFailed(Exception):
    """Carries what the stream raised, which keeps it apart from what the caller's callbacks raise."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _Line:
    """The connections of one call."""

    def __init__(self) -> None:
        self.sockets: list[socket.socket] = []
        self.ended = False
        self._lock = threading.Lock()

    def trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            with self._lock:
                # A duplicate, since TLS takes the original over.
                self.sockets.append(details["return_value"].get_extra_info("socket").dup())
            if self.ended:
                self.hang_up()

    def hang_up(self) -> None:
        with self._lock:
            self.ended = True
            for connection in self.sockets:
                with connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


_LINE: contextvars.ContextVar[_Line] = contextvars.ContextVar("line")


def make_droppable(request: Any) -> None:
    """An httpx request hook that lets `read_stream` drop the request."""
    if line := _LINE.get(None):
        request.headers["Connection"] = "close"
        request.extensions["trace"] = line.trace


def check(cancelled: Callable[[], bool] | None) -> None:
    if cancelled and cancelled():
        raise Cancelled


def read_stream(
    start: Callable[[], Iterable[T]], *, silence: float, total: float, cancelled: Callable[[], bool] | None
) -> Generator[T, None, None]:
    """Yield what `start()` yields. Close the generator to hang up."""
    line = _Line()
    items: queue.SimpleQueue[list[T] | StreamFailed] = queue.SimpleQueue()
    run = contextvars.copy_context().run
    reader = threading.Thread(target=run, args=(_read, start, line, items), name="codeact-model", daemon=True)
    began = heard = time.monotonic()
    reader.start()
    try:
        while True:
            check(cancelled)
            if time.monotonic() - began > total:
                raise ModelError(
                    f"The model had not finished after {total:g} s. Raise CODEACT_MODEL_TIMEOUT."
                )
            try:
                item = items.get(timeout=POLL_SECONDS)
            except queue.Empty:
                if time.monotonic() - heard > silence:
                    raise ModelError(
                        f"The model was silent for {silence:g} s. "
                        "Use a smaller one, or raise CODEACT_MODEL_SILENCE."
                    ) from None
                continue
            if isinstance(item, StreamFailed):
                raise item
            if not item:
                return
            yield item[0]
            heard = time.monotonic()
    finally:
        line.hang_up()
        # The caller's own chat model has no socket here to shut; its reader ends at the next piece.
        reader.join(2 if line.sockets else POLL_SECONDS)


def _read(
    start: Callable[[], Iterable[T]], line: _Line, items: "queue.SimpleQueue[list[T] | StreamFailed]"
) -> None:
    _LINE.set(line)
    try:
        for item in start():
            if line.ended:
                return
            items.put([item])
        items.put([])
    except BaseException as error:
        items.put(StreamFailed(error))
