"""Checks the lock-down from inside a container, which only reads what the kernel says of its own state."""

import os
import secrets
from collections.abc import Iterator

from pydantic import ValidationError

from codeact.container.limits import Limits, spell_size
from codeact.container.sandbox import Sandbox
from codeact.errors import SandboxError
from codeact.values import Value

_CANARY = "CODEACT_DOCTOR_CANARY"
_PROBE = """
import glob, json, os, resource

def read(*paths):
    return next((open(path).read().strip() for path in paths if os.path.exists(path)), "")

def limit(*names):
    words = read(*(f"/sys/fs/cgroup/{name}" for name in names)).split()
    return int(words[0]) if words and words[0].isdigit() else None

mounts = {line.split()[1]: line.split()[2:4] for line in read("/proc/self/mounts").splitlines()}
both, memory = limit("memory/memory.memsw.limit_in_bytes"), limit("memory.max", "memory/memory.limit_in_bytes")
quota = limit("cpu.max", "cpu/cpu.cfs_quota_us")
period = int(read("/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_period_us").rpartition(" ")[2] or 1)
print(json.dumps({
    "uid": os.getuid(),
    "status": {name: value.strip() for name, _, value in (line.partition(":") for line in open("/proc/self/status"))},
    "interfaces": [path.split("/")[-2] for path in glob.glob("/sys/class/net/*/flags") if int(read(path), 16) & 1],
    "writable": {place: kind for place, (kind, options) in mounts.items() if "rw" in options.split(",")},
    "disk": sum((size := os.statvfs(place)).f_blocks * size.f_frsize for place in ("/workspace", "/tmp", "/dev/shm")),
    "memory": memory,
    "swap": both - memory if both and memory else limit("memory.swap.max"),
    "has_swap": len(read("/proc/swaps").splitlines()) > 1,
    "cpus": quota and quota / period,
    "pids": limit("pids.max", "pids/pids.max"),
    "open_files": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "environment": list(os.environ),
}))
"""
# File systems that hold nothing of the host's disk.
_VIRTUAL = {"tmpfs", "proc", "devpts", "mqueue", "devtmpfs"}
_MOST_OPEN_FILES = 65536
_ROUNDING = 1 << 20
_DAEMON = "Look for what overrides it in `docker info` and in Docker's daemon.json."
_CGROUPS = "Docker needs cgroups for this: see the warnings of `docker info`."


class Inside(Value):
    uid: int
    status: dict[str, str]
    interfaces: list[str]
    writable: dict[str, str]
    disk: int
    memory: int | None
    swap: int | None
    has_swap: bool
    cpus: float | None
    pids: int | None
    open_files: int
    environment: list[str]


def look_inside(limits: Limits, image: str | None) -> Inside:
    os.environ[_CANARY] = secrets.token_hex(4)
    with Sandbox(limits=limits, image=image) as box:
        cell = box.run(_PROBE)
    try:
        return Inside.model_validate_json(cell.stdout)
    except ValidationError:
        raise SandboxError(
            f"The sandbox could not describe itself ({cell.error or cell.status}). "
            "Run `codeact image build --force`."
        ) from None


def judge(seen: Inside, limits: Limits) -> Iterator[tuple[str, bool, str]]:
    """Each lock-down's name, whether it holds, and what was found or what to do."""
    for name, holds, promise, found in _walls(seen):
        yield name, holds, promise if holds else f"Expected {promise}, but found {found}. {_DAEMON}"
    bounds = (
        ("memory", seen.memory, limits.memory_bytes, spell_size(limits.memory_bytes)),
        ("swap", seen.swap if seen.has_swap else 0, 0, "none"),
        ("cpus", seen.cpus, limits.cpus, f"{seen.cpus or limits.cpus:g}"),
        ("processes", seen.pids, limits.pids, str(limits.pids)),
    )
    for name, actual, most, spelled in bounds:
        holds = actual is not None and actual <= most
        yield name, holds, spelled if holds else f"The limit ({spelled}) is not in force. {_CGROUPS}"
    for name, size, most, spelled in (
        ("disk", seen.disk, limits.disk_bytes + _ROUNDING, spell_size(seen.disk)),
        ("open files", seen.open_files, _MOST_OPEN_FILES, str(seen.open_files)),
    ):
        holds = 0 < size <= most
        yield name, holds, spelled if holds else f"The limit is not in force: found {spelled}. {_DAEMON}"


def _walls(seen: Inside) -> Iterator[tuple[str, bool, str, object]]:
    status = seen.status
    outside = sorted(set(seen.interfaces) - {"lo"})
    on_disk = sorted(place for place, kind in seen.writable.items() if kind not in _VIRTUAL)
    capabilities = {status.get(name, "unknown") for name in ("CapEff", "CapPrm", "CapBnd")}
    yield "network", not outside, "no interface but loopback", outside
    yield "user", seen.uid != 0, "a user other than root", "root"
    yield "file system", not on_disk, "a read-only root, and only memory to write to", on_disk
    yield "capabilities", not any(mask.strip("0") for mask in capabilities), "none", sorted(capabilities)
    yield "privileges", status.get("NoNewPrivs") == "1", "no way to gain more", "no-new-privileges off"
    yield "seccomp", status.get("Seccomp") == "2", "a filter on system calls", "none"
    yield "environment", _CANARY not in seen.environment, "nothing of the host's", "the host's variables"
