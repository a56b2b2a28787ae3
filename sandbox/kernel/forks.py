"""Makes `os.fork` safe in cells, and runs work in a forked copy where a hang or crash does no harm."""

import gc
import json
import mmap
import os
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from sandbox import processes
from sandbox.frames import write_all
from sandbox.messages import Message, to_data


def install() -> None:
    """Wrap `os.fork`, so that no interrupt is lost and child processes are killed first when memory runs out."""
    plain_fork, plain_hook = os.fork, sys.unraisablehook
    interrupted = False

    def hook(unraisable: Any) -> None:
        nonlocal interrupted
        if unraisable.exc_type is KeyboardInterrupt:
            interrupted = True
        else:
            plain_hook(unraisable)

    def fork() -> int:
        """Fork, and raise any `KeyboardInterrupt` that arrived while the fork's hooks were running.

        Python discards such an interrupt, and in a loop of forks that is when nearly all interrupts arrive.
        """
        nonlocal interrupted
        interrupted = False
        try:
            pid = plain_fork()
        finally:
            if interrupted:
                raise KeyboardInterrupt
        if not pid:
            processes.raise_oom_score(1000)
        return pid

    os.fork, sys.unraisablehook = fork, hook


class Progress:
    """A forked process's progress, in shared memory that its parent can read.

    `position` says which item the process is working on. `ticks` keeps rising as long as it makes progress.
    """

    def __init__(self) -> None:
        self._shared = memoryview(mmap.mmap(-1, 16)).cast("q")
        self._shared[0] = -1

    @property
    def position(self) -> int:
        return self._shared[0]

    @property
    def ticks(self) -> int:
        return self._shared[1]

    def reach(self, position: int) -> None:
        self._shared[0] = position
        self.tick()

    def tick(self) -> None:
        self._shared[1] += 1


class Failed(Exception):
    """The forked process hung or crashed. `position` is the last position that it reported."""

    def __init__(self, hung: bool, position: int) -> None:
        super().__init__(Message("it took too long") if hung else Message("it crashed or ran out of memory"))
        self.hung, self.position = hung, position


def call(work: Callable[[Progress], object], idle_timeout: float) -> Any:
    """Run `work` in a forked copy of this process, and return its result, which must be JSON.

    Raises `Failed` if the copy dies, or reports no progress for `idle_timeout` seconds.
    """
    progress = Progress()
    reader, writer = os.pipe()
    try:
        try:
            pid = os.fork()
            if not pid:
                _work(work, progress, writer)
        finally:
            os.close(writer)
        try:
            return json.loads(_collect(reader, progress, idle_timeout))
        finally:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)
    finally:
        os.close(reader)


def _work(work: Callable[[Progress], object], progress: Progress, writer: int) -> NoReturn:
    try:
        # Garbage collection would touch, and so copy, every memory page of the kernel.
        gc.disable()
        write_all(writer, json.dumps(to_data(work(progress))).encode() + b"\n")
    finally:
        os._exit(0)


def _collect(reader: int, progress: Progress, idle_timeout: float) -> bytes:
    waiting = select.poll()
    waiting.register(reader, select.POLLIN)
    data, ticks, moved = b"", progress.ticks, time.monotonic()
    while not data.endswith(b"\n"):
        if waiting.poll(100):
            if not (more := os.read(reader, 1 << 16)):
                raise Failed(False, progress.position)
            data += more
        elif progress.ticks != ticks:
            ticks, moved = progress.ticks, time.monotonic()
        elif time.monotonic() - moved > idle_timeout:
            raise Failed(True, progress.position)
    return data
