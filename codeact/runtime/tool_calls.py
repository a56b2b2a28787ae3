"""Calls a host tool in such a way that the call can be abandoned if it hangs.

Only the main thread can be interrupted by a signal. On the main thread a tool therefore runs in place, and can
use objects that are bound to that thread. Any other thread hands its calls to a second thread, which it can
abandon.
"""

import asyncio
import contextvars
import queue
import signal
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from codeact import threads

T = TypeVar("T")

# How long a call may keep running after its cell has to stop. If it finishes in that time, its result is used.
_GRACE_SECONDS = 2.0
_POLL_SECONDS = 0.05

_local = threading.local()


class CallGivenUp(BaseException):
    """A tool call did not finish in time. This is not an `Exception`, because the code that hangs may catch those."""


class ToolCall:
    """One call of a host tool. It is abandoned shortly after `must_stop` first returns true."""

    def __init__(self, must_stop: Callable[[], bool]) -> None:
        self._must_stop = must_stop
        self._given_up = threading.Event()

    def run(self, work: Callable[[], T], own_thread: bool | None, discard: Callable[[T], object]) -> T:
        """Return what `work` returns, or raise `CallGivenUp`. `discard` gets a result that comes too late."""
        on_main = threading.current_thread() is threading.main_thread()
        if own_thread or (own_thread is None and not on_main):
            return self._on_tool_thread(work, discard)
        return self._interruptibly(work) if on_main else work()

    def awaited(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run an async tool's coroutine, and cancel it if the call is abandoned."""

        async def until_given_up() -> T:
            task = asyncio.create_task(coroutine)
            while not task.done() and not self._given_up.is_set():
                await asyncio.wait([task], timeout=_POLL_SECONDS)
            task.cancel()
            return await task

        # This thread may already be running an event loop.
        return threads.start(lambda: asyncio.run(until_given_up()), "async-tool").result()

    def _ends_in_time(self, future: Future[Any]) -> bool:
        while not self._must_stop():
            if wait([future], _POLL_SECONDS).done:
                return True
        return bool(wait([future], _GRACE_SECONDS).done)

    def _on_tool_thread(self, work: Callable[[], T], discard: Callable[[T], object]) -> T:
        # Reuse one tool thread for all of this thread's calls, because a call may use something that an earlier
        # call opened.
        thread = vars(_local).pop("tool_thread", None)
        if thread is None or not thread.alive():
            thread = _ToolThread()
        future: Future[T] = thread.submit(work)
        try:
            if not self._ends_in_time(future):
                raise CallGivenUp
        except BaseException:
            self._given_up.set()
            future.add_done_callback(lambda late: late.exception() or discard(late.result()))
            raise
        _local.tool_thread = thread
        return future.result()

    def _interruptibly(self, work: Callable[[], T]) -> T:
        ended: Future[None] = Future()
        running, main = True, threading.get_ident()

        def watch() -> None:
            # Keep sending the signal, because the tool's cleanup may hang too.
            while not self._ends_in_time(ended):
                self._given_up.set()
                signal.pthread_kill(main, signal.SIGURG)

        def interrupt(number: int, frame: FrameType | None) -> None:
            if running and self._given_up.is_set():
                raise CallGivenUp
            if callable(previous):
                previous(number, frame)

        # Programs seldom use SIGURG, and it is ignored by default, so a signal that arrives late is harmless.
        previous = signal.getsignal(signal.SIGURG)
        signal.signal(signal.SIGURG, interrupt)
        try:
            threads.start(watch, "tool-watch")
            result = work()
        except Exception:
            if not self._given_up.is_set():
                raise
        finally:
            running = False
            ended.set_result(None)
            signal.signal(signal.SIGURG, previous or signal.SIG_DFL)
            interrupted = self._given_up.is_set()
            self._given_up.set()
        # An interrupted tool may still return or raise something, but that is not a real result.
        if interrupted:
            raise CallGivenUp
        return result


def calling_thread() -> threading.Thread:
    """The current thread or, if this is a tool thread, the thread whose calls it runs."""
    thread: threading.Thread = getattr(_local, "caller", None) or threading.current_thread()
    return thread


class _ToolThread:
    """A thread that runs calls one at a time.

    It ends when this object is dropped, and never delays the program's exit.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(
            target=_serve, args=(self._calls, calling_thread()), name="codeact-tool", daemon=True
        )
        self._thread.start()
        weakref.finalize(self, self._calls.put, None)

    def alive(self) -> bool:
        """Whether the thread is running. In a forked child it is not."""
        return self._thread.is_alive()

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._calls.put(partial(threads.settle, future, partial(contextvars.copy_context().run, work)))
        return future


def _serve(calls: "queue.SimpleQueue[Callable[[], None] | None]", caller: threading.Thread) -> None:
    _local.caller = caller
    for call in iter(calls.get, None):
        call()
        # Otherwise the last tool, and any connection that it holds, would stay alive as long as this thread.
        del call
