"""Makes `os.fork` safe for the kernel that a cell calls it in."""

import os
import sys
from typing import Any

from sandbox import processes


def install() -> None:
    plain_fork, plain_hook = os.fork, sys.unraisablehook
    interrupted = False

    def hook(unraisable: Any) -> None:
        nonlocal interrupted
        if unraisable.exc_type is KeyboardInterrupt:
            interrupted = True
        else:
            plain_hook(unraisable)

    def fork() -> int:
        """Python drops an interrupt that lands in a fork's hooks, and in a loop of forks nearly all do."""
        nonlocal interrupted
        interrupted = False
        try:
            pid = plain_fork()
        finally:
            if interrupted:
                raise KeyboardInterrupt
        if not pid:
            processes.volunteer_for_oom(1000)
        return pid

    os.fork, sys.unraisablehook = fork, hook
