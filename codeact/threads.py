"""The async methods are thin: each runs its synchronous twin on a thread."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def start(work: Callable[[], T], name: str) -> Future[T]:
    """Run `work` on a thread of its own. A shared executor would cap how many sessions run at once."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=f"codeact-{name}", daemon=True).start()
    return future


async def in_thread(work: Callable[[], T], stop: Callable[[], object]) -> T:
    """Cancelling calls `stop`, and waits for the work to end, so that what it used is free again."""
    future = asyncio.wrap_future(start(work, "async"))
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        stop()
        with suppress(Exception):
            await future
        raise
