"""Reports the container's restrictions, as Linux sees them. The host checks them before any cell runs."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

_PR_GET_NO_NEW_PRIVS = 39
_CAPABILITY_SETS = ("CapEff", "CapPrm", "CapBnd")


def describe() -> dict[str, object]:
    status = dict(line.partition(":")[::2] for line in Path("/proc/self/status").read_text().splitlines())
    quota, period = limit("cpu.max", "cpu/cpu.cfs_quota_us"), _words("cpu.max", "cpu/cpu.cfs_period_us")
    return {
        "uid": os.getuid(),
        "capabilities": sorted({status.get(name, "unknown").strip() for name in _CAPABILITY_SETS}),
        # gVisor leaves this out of the status.
        "no_new_privileges": ctypes.CDLL(None).prctl(_PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1,
        "seccomp": status.get("Seccomp", "").strip() == "2",
        "own_kernel": os.environ.get("CODEACT_ENGINE_KERNEL", "") not in ("", os.uname().release),
        "memory": limit("memory.max", "memory/memory.limit_in_bytes"),
        "cpus": quota / int(period[-1]) if quota and period else None,
        "pids": limit("pids.max", "pids/pids.max"),
    }


def limit(*names: str) -> int | None:
    """The limit in whichever of these cgroup files exists, or `None` for no limit."""
    words = _words(*names)
    return int(words[0]) if words and words[0].isdigit() else None


def _words(*names: str) -> list[str]:
    # Under cgroup v2, a container without a cgroup namespace sees the whole tree, so look in its own folder first.
    own = ""
    with suppress(OSError):
        own = f"\n{Path('/proc/self/cgroup').read_text()}".partition("\n0::")[2].partition("\n")[0]
    for name in names:
        for folder in (own, ""):
            with suppress(OSError):
                return Path(f"/sys/fs/cgroup{folder}/{name}").read_text().split()
    return []
