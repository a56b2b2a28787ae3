"""Checks the lock-down from inside a container, which only reads what the kernel says of its own state."""

import os
import secrets
from collections.abc import Iterator

from pydantic import ValidationError

from codeact.backends.docker import enforcement_part
from codeact.backends.docker.enforcement_part import OVERRIDE_REMEDY, InForce, Verdict, at_most, expect
from codeact.errors import SandboxError
from codeact.runtime.limits import Limits, spell_size
from codeact.runtime.sandbox import Sandbox

_CANARY = "CODEACT_DOCTOR_CANARY"
_PROBE = """
import glob, json, os, resource
from sandbox.lockdown import describe, limit

def read(*paths):
    return next((open(path).read().strip() for path in paths if os.path.exists(path)), "")

mounts = {line.split()[1]: line.split()[2:4] for line in read("/proc/self/mounts").splitlines()}
both, memory = limit("memory/memory.memsw.limit_in_bytes"), limit("memory.max", "memory/memory.limit_in_bytes")
print(json.dumps({
    **describe(),
    "interfaces": [path.split("/")[-2] for path in glob.glob("/sys/class/net/*/flags") if int(read(path), 16) & 1],
    "writable": {place: kind for place, (kind, options) in mounts.items() if "rw" in options.split(",")},
    "disk": sum((size := os.statvfs(place)).f_blocks * size.f_frsize for place in ("/workspace", "/tmp", "/dev/shm")),
    "swap": both - memory if both and memory else limit("memory.swap.max"),
    "has_swap": len(read("/proc/swaps").splitlines()) > 1,
    "open_files": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "environment": list(os.environ),
}))
"""
# File systems that hold nothing of the host's disk.
_VIRTUAL = {"tmpfs", "proc", "devpts", "mqueue", "devtmpfs"}
_MOST_OPEN_FILES = 65536
_ROUNDING = 1 << 20


class Inside(InForce):
    """What every start checks, and more."""

    interfaces: list[str]
    writable: dict[str, str]
    disk: int
    swap: int | None
    has_swap: bool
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


def judge(seen: Inside, limits: Limits) -> Iterator[Verdict]:
    outside = sorted(set(seen.interfaces) - {"lo"})
    on_disk = sorted(place for place, kind in seen.writable.items() if kind not in _VIRTUAL)
    yield expect("network", not outside, "no interface but loopback", outside)
    yield expect("file system", not on_disk, "a read-only root, and only memory to write to", on_disk)
    yield expect("environment", _CANARY not in seen.environment, "nothing of the host's", "its variables")
    yield from enforcement_part.judge(seen, limits)
    yield at_most("swap", seen.swap if seen.has_swap else 0, 0, "none")
    for name, size, most, spelled in (
        ("disk", seen.disk, limits.disk_bytes + _ROUNDING, spell_size(seen.disk)),
        ("open files", seen.open_files, _MOST_OPEN_FILES, str(seen.open_files)),
    ):
        holds = 0 < size <= most
        yield (
            name,
            holds,
            spelled if holds else f"The limit is not in force: found {spelled}. {OVERRIDE_REMEDY}",
        )
