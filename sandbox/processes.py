"""The container's processes and its cgroup, as the first process sees them."""

import ctypes
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

_PR_SET_DUMPABLE = 4
_CGROUP = "/sys/fs/cgroup"


def set_dumpable(dumpable: bool) -> None:
    """While a process is not dumpable, others of its uid cannot open its descriptors or its memory."""
    if ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, int(dumpable), 0, 0, 0):
        raise OSError("prctl(PR_SET_DUMPABLE) was refused")


def raise_oom_score(score: int) -> None:
    """When memory runs out, the process with the highest score is the one that is killed."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text(str(score))


def reap() -> dict[int, int]:
    """Collect every child that has ended, orphans included, with its exit code."""
    ended = {}
    with suppress(ChildProcessError):
        while (result := os.waitpid(-1, os.WNOHANG))[0]:
            ended[result[0]] = os.waitstatus_to_exitcode(result[1])
    return ended


def kill_all() -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        while True:
            os.kill(-1, signal.SIGKILL)
            os.waitpid(-1, 0)
            reap()


def kill_all_but(kept: int) -> None:
    """Stop everything first, so that a fork bomb cannot refill the places that come free."""
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGSTOP)
        doomed = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid(), kept}
        for pid in doomed:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        os.kill(kept, signal.SIGCONT)
        time.sleep(0.1)


def refused_forks() -> int:
    return _number("pids/pids.events", "pids.events", label="max ")


def oom_kills() -> int:
    return _number("memory/memory.oom_control", "memory.events", label="oom_kill ")


def _number(*names: str, label: str = "") -> int:
    """A counter from whichever of the cgroup v1 and v2 files exists, or 0."""
    for name in names:
        with suppress(OSError), open(f"{_CGROUP}/{name}", "rb", buffering=0) as file:
            found = re.search(rf"^{label}(\d+)", file.read(4096).decode(), re.MULTILINE)
            return int(found[1]) if found else 0
    return 0
