"""Interrupts loading that makes no progress, and ends the kernel if that does not help."""

import faulthandler
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_moved = _paused = False


class Stuck(BaseException):
    """Loading made no progress. This is not an `Exception`, since the code that hangs may catch those."""


def tick() -> None:
    """Report progress to the watchdog."""
    global _moved
    _moved = True


@contextmanager
def paused() -> Iterator[None]:
    """Pause the watchdog during our own slow work that cannot report progress. The host's deadline still applies."""
    global _paused
    _paused = True
    faulthandler.cancel_dump_traceback_later()
    try:
        yield
    finally:
        _paused = False
        tick()


@contextmanager
def watching(seconds: int) -> Iterator[None]:
    """Raise `Stuck` in the block whenever `seconds` pass with no `tick` and no new import.

    C code never sees that exception, and Python code may swallow it, so the process exits after twice as long.
    """
    modules, quiet_seconds = len(sys.modules), 0

    def reset_exit_timer() -> None:
        # faulthandler's timer runs in a thread that does not need the GIL.
        faulthandler.dump_traceback_later(2 * seconds, exit=True, file=2)

    def check(*_: object) -> None:
        global _moved
        nonlocal modules, quiet_seconds
        if _paused:
            return
        if _moved or len(sys.modules) != modules:
            _moved, modules, quiet_seconds = False, len(sys.modules), 0
            reset_exit_timer()
        elif (quiet_seconds := quiet_seconds + 1) >= seconds:
            quiet_seconds = 0
            raise Stuck

    previous = signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    reset_exit_timer()
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        faulthandler.cancel_dump_traceback_later()
