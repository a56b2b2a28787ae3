"""Iterators over a task's events. The task runs on a thread, and stops when its reader does."""

import asyncio
import queue
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress

from codeact import threads
from codeact.modes.tasks.events import Event, Listener

#: Does the work, telling the listener, until it is done or the function that it is given says to stop.
Producer = Callable[[Listener, Callable[[], bool]], object]


@contextmanager
def deferring_results(listener: Listener) -> Iterator[Listener]:
    """A request or a result reaches the reader only once the session is free for their answer."""
    held: queue.SimpleQueue[Event] = queue.SimpleQueue()

    def release() -> None:
        with suppress(queue.Empty):
            while True:
                listener(held.get_nowait())

    def relay(event: Event) -> None:
        held.put(event)
        if event.type not in ("request", "result"):
            release()

    try:
        yield relay
    finally:
        release()


def iterate(produce: Producer) -> Iterator[Event]:
    events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
    stop = threading.Event()
    work = threads.start(lambda: produce(events.put, stop.is_set), "stream")
    work.add_done_callback(lambda _: events.put(None))
    try:
        yield from iter(events.get, None)
        work.result()
    finally:
        stop.set()
        wait([work])


async def aiterate(produce: Producer) -> AsyncIterator[Event]:
    loop = asyncio.get_running_loop()
    events: asyncio.Queue[Event | None] = asyncio.Queue()
    stop = threading.Event()

    def put(event: Event) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(events.put_nowait, event)

    work = asyncio.wrap_future(threads.start(lambda: produce(put, stop.is_set), "stream"))
    work.add_done_callback(lambda _: events.put_nowait(None))
    try:
        while event := await events.get():
            yield event
        work.result()
    finally:
        stop.set()
        with suppress(Exception):
            await work
