"""Breaks into loading that has stopped moving."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 5
_quiet_seconds = 0


class Stuck(BaseException):
    """No `Exception`, since the code that hangs may be catching those."""


def tick() -> None:
    global _quiet_seconds
    _quiet_seconds = 0


@contextmanager
def watching() -> Iterator[None]:
    """Raise `Stuck` in the block whenever it goes a while with no `tick` and no new import."""
    modules = len(sys.modules)

    def check(*_: object) -> None:
        global _quiet_seconds
        nonlocal modules
        _quiet_seconds = _quiet_seconds + 1 if len(sys.modules) == modules else 0
        modules = len(sys.modules)
        if _quiet_seconds >= _PATIENCE:
            tick()
            raise Stuck

    tick()
    previous = signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, 1, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
