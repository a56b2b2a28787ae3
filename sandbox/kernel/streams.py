"""Keeps the kernel's stdout and stderr as real file descriptors, which the supervisor reads.

This has three benefits: output from child processes and C code needs no special capturing, printed text survives a
crash, and a full pipe slows down a cell that prints endlessly. To keep stdout, stderr and displays in order, each
waits until the supervisor has read the earlier output.
"""

import ctypes
import fcntl
import io
import os
import select
import sys
import termios
import time
from contextlib import suppress
from typing import Any

from sandbox.frames import write_all

#: The descriptor on which the supervisor acknowledges displays: the first after the standard streams.
_RECEIPTS = 3
_TIMEOUT_SECONDS = 1.0
_EMPTY = bytes(4)
_UNBUFFERED = 2


class _Ordered(io.RawIOBase):
    """An output stream that waits for the other stream to be read before it writes, which keeps the two in order."""

    def __init__(self, descriptor: int, other: int, name: str) -> None:
        self._descriptor, self._other, self.name = descriptor, other, name

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def write(self, data: Any) -> int:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while _unread(self._other) and time.monotonic() < deadline:
            time.sleep(0.0001)
        write_all(self._descriptor, data)
        return len(data)

    def close(self) -> None:
        """Do nothing: later cells still need the stream."""


class _Text(io.TextIOWrapper):
    def close(self) -> None:
        self.flush()


def install() -> None:
    """Replace `sys.stdout` and `sys.stderr`, and turn off buffering for C code and child processes."""
    for name, descriptor, other in (("stdout", 1, 2), ("stderr", 2, 1)):
        raw: Any = _Ordered(descriptor, other, f"<{name}>")
        setattr(sys, name, _Text(raw, "utf-8", "backslashreplace", write_through=True))
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, _UNBUFFERED, 0)
    os.environ["PYTHONUNBUFFERED"] = "1"


def await_receipt() -> None:
    """Wait until the supervisor confirms that it has received the display that was just published."""
    with suppress(OSError):
        if select.select([_RECEIPTS], [], [], _TIMEOUT_SECONDS)[0]:
            os.read(_RECEIPTS, 4096)


def _unread(descriptor: int) -> bool:
    try:
        return fcntl.ioctl(descriptor, termios.FIONREAD, _EMPTY) != _EMPTY
    except OSError:
        return False
