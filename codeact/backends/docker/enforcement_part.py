"""Judges the lock-down that a container really has, since an engine may accept a setting and not apply it."""

from collections.abc import Iterator

from pydantic import ValidationError

from codeact.backends.docker.enforcement import CGROUP_REMEDY, SECCOMP_REMEDY
from codeact.errors import DockerError, ImageError
from codeact.runtime.limits import Limits, spell_size
from codeact.values import Value

OVERRIDE_REMEDY = "Look for what overrides it in Docker's daemon.json, or in Podman's containers.conf."
_OUTSIDE = "left to the runtime, which has a kernel of its own"

#: A lock-down's name, whether it holds, and what was found or what to do.
Verdict = tuple[str, bool, str]


class InForce(Value):
    """What a container's first process found, before it ran any cell."""

    uid: int
    capabilities: list[str]
    no_new_privileges: bool
    seccomp: bool
    #: As under gVisor, where the filter and the cgroup are around that kernel and cannot be seen from within.
    own_kernel: bool
    memory: int | None
    cpus: float | None
    pids: int | None


def require_in_force(report: object, limits: Limits) -> None:
    try:
        seen = InForce.model_validate(report)
    except ValidationError:
        raise ImageError(
            "The sandbox did not describe its lock-down, so no code will run. "
            "Build its image again with `codeact image build --force`."
        ) from None
    if failed := [(name, detail) for name, holds, detail in judge(seen, limits) if not holds]:
        names = ", ".join(name for name, _ in failed)
        raise DockerError(f"The sandbox is not locked down ({names}), so no code will run. {failed[0][1]}")


def judge(seen: InForce, limits: Limits) -> Iterator[Verdict]:
    capable = any(mask.strip("0") for mask in seen.capabilities)
    yield expect("user", seen.uid != 0, "a user other than root", "root")
    yield expect("capabilities", not capable, "none", seen.capabilities)
    yield expect("privileges", seen.no_new_privileges, "no way to gain more", "no-new-privileges off")
    if seen.own_kernel:
        yield from ((name, True, _OUTSIDE) for name in ("seccomp", "memory", "cpus", "processes"))
        return
    yield expect("seccomp", seen.seccomp, "a filter on system calls", "none", SECCOMP_REMEDY)
    yield at_most("memory", seen.memory, limits.memory_bytes, spell_size(limits.memory_bytes))
    # An engine may round the share to a whole percent.
    yield at_most("cpus", seen.cpus, limits.cpus + 0.01, f"{min(seen.cpus or limits.cpus, limits.cpus):g}")
    yield at_most("processes", seen.pids, limits.pids, str(limits.pids))


def expect(name: str, holds: bool, promise: str, found: object, remedy: str = OVERRIDE_REMEDY) -> Verdict:
    return name, holds, promise if holds else f"Expected {promise}, but found {found}. {remedy}"


def at_most(name: str, actual: float | None, most: float, spelled: str) -> Verdict:
    holds = actual is not None and actual <= most
    return name, holds, spelled if holds else f"The limit ({spelled}) is not in force. {CGROUP_REMEDY}"
