"""Checks that a daemon can lock a container down, and that it really did.

Both checks are needed, because a daemon may accept a setting and then ignore it.
"""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from docker import DockerClient
from docker.types import Ulimit
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_pascal

from codeact.errors import DockerError, ImageError
from codeact.messages import Message, joined
from codeact.runtime.backends.docker.engine import client, docker_errors
from codeact.runtime.backends.limits import Limits, spell_size
from codeact.values import Value

CGROUP_REMEDY = Message(
    "The engine needs the cgroup controllers cpu, memory and pids. A rootless one needs "
    "cgroup v2 and systemd, and those controllers delegated to you: put `Delegate=cpu cpuset "
    "io memory pids` under `[Service]` in /etc/systemd/system/user@.service.d/delegate.conf, "
    "and reboot."
)
SECCOMP_REMEDY = Message(
    "The kernel and the engine must support seccomp, and it must not be set to `unconfined`: "
    "see `seccomp-profile` in Docker's daemon.json, or `seccomp_profile` in Podman's "
    "containers.conf."
)
_SECCOMP, _MEMORY, _CPUS, _PROCESSES = (
    Message("seccomp"),
    Message("memory"),
    Message("cpus"),
    Message("processes"),
)
_OPEN_FILES = 4096
# This ulimit counts a user's processes across all containers, so it is far higher than one container's limit.
_PROCESSES_PER_USER = 32768

OVERRIDE_REMEDY = Message(
    "Look for what overrides it in Docker's daemon.json, or in Podman's containers.conf."
)
_LEFT_TO_RUNTIME = Message("left to the runtime, which has a kernel of its own")

#: The result of checking one protection: its name, whether it is in effect, and what was found or what to do.
Verdict = tuple[str, bool, str]


class Daemon(BaseModel):
    """The part of the reply to `docker info` that matters here."""

    model_config = ConfigDict(alias_generator=to_pascal, frozen=True)

    cores: int = Field(alias="NCPU")
    driver: str = ""
    kernel_version: str = ""
    default_runtime: str = "runc"
    cgroup_driver: str = ""
    cgroup_version: str = ""
    memory_limit: bool = False
    cpu_cfs_quota: bool = False
    pids_limit: bool = False
    security_options: list[str] | None = None
    buildah_version: str | None = None

    @property
    def is_podman(self) -> bool:
        """Whether the daemon is Podman's service."""
        return self.buildah_version is not None

    @property
    def is_rootless(self) -> bool:
        """Whether the daemon runs as an ordinary user."""
        return "name=rootless" in (self.security_options or ())

    @property
    def seccomp_profile(self) -> str | None:
        """The default seccomp profile for containers, or `None` if the daemon has no seccomp support."""
        for option in self.security_options or ():
            if option.startswith("name=seccomp"):
                return option.partition("profile=")[2]
        return None

    def has_other_runtime(self, limits: Limits) -> bool:
        """Whether the container's runtime may bring a kernel of its own, as gVisor does."""
        return (limits.runtime or self.default_runtime) not in ("runc", "crun")

    def ulimits(self, **more: int) -> list[Ulimit]:
        """The ulimits for a container, with `more` added."""
        limits = {"nofile": _OPEN_FILES, **more}
        if self.is_podman and not self.is_rootless:
            # Podman's default is a million or more, and a service that is not allowed to grant that many cannot
            # start any container.
            limits["nproc"] = _PROCESSES_PER_USER
        return [Ulimit(name=name, soft=limit, hard=limit) for name, limit in limits.items()]

    def missing_limits(self) -> list[str]:
        """The names of the limits that the daemon says it cannot apply."""
        has: dict[str, bool] = {
            _MEMORY: self.memory_limit,
            _CPUS: self.cpu_cfs_quota,
            _PROCESSES: self.pids_limit,
        }
        if self.cgroup_driver == "none" or (self.is_rootless and self.cgroup_version == "1"):
            return list(has)
        # Podman's flags describe the machine, not what Podman is allowed to use, so only a running container can
        # tell.
        return [] if self.is_podman else [name for name, present in has.items() if not present]


_described: "WeakKeyDictionary[DockerClient, Daemon]" = WeakKeyDictionary()


def describe() -> Daemon:
    """The selected daemon's description. It is fetched once and cached."""
    if (found := _described.get(docker := client())) is None:
        with docker_errors(Message("describing itself")):
            found = _described[docker] = Daemon.model_validate(docker.info())
    return found


def require_lockdown(limits: Limits) -> Daemon:
    """The selected daemon's description. Raises `DockerError` if the daemon cannot lock a container down."""
    daemon = describe()
    if problem := _problem(daemon, limits):
        # Forget the cached description, since the user may fix the problem before the next call.
        _described.pop(client(), None)
        raise DockerError(problem)
    return daemon


def _problem(daemon: Daemon, limits: Limits) -> str | None:
    name = "Podman" if daemon.is_podman else "Docker"
    if missing := daemon.missing_limits():
        return Message(
            "{name} cannot apply a limit on {missing}, so no code will run. {remedy}",
            name=name,
            missing=joined(missing, ", "),
            remedy=CGROUP_REMEDY,
        )
    if daemon.seccomp_profile is None and not daemon.has_other_runtime(limits):
        return Message(
            "{name} cannot filter system calls, so no code will run. {remedy}",
            name=name,
            remedy=SECCOMP_REMEDY,
        )
    if daemon.is_podman and limits.runtime not in (None, daemon.default_runtime):
        return Message(
            "Podman's service runs every container with {default_runtime}, and would ignore "
            'runtime={runtime!r}. Set `runtime = "{setting}"` under `[engine]` in containers.conf, '
            "and restart the service.",
            default_runtime=daemon.default_runtime,
            runtime=limits.runtime,
            setting=limits.runtime,
        )
    return None


class InForce(Value):
    """What a container's first process found, before it ran any cell."""

    uid: int
    capabilities: list[str]
    no_new_privileges: bool
    seccomp: bool
    #: True under a runtime such as gVisor. The seccomp filter and the cgroup then apply outside the container's
    #: kernel, so they cannot be seen from inside.
    own_kernel: bool
    memory: int | None
    cpus: float | None
    pids: int | None


def require_in_force(report: object, limits: Limits) -> None:
    """Raise unless a container's report shows every protection in force."""
    try:
        seen = InForce.model_validate(report)
    except ValidationError:
        raise ImageError(
            Message(
                "The sandbox did not describe its lock-down, so no code will run. Build its image again "
                "with `codeact image build --force`."
            )
        ) from None
    if failed := [(name, detail) for name, holds, detail in judge(seen, limits) if not holds]:
        names = joined((name for name, _ in failed), ", ")
        raise DockerError(
            Message(
                "The sandbox is not locked down ({names}), so no code will run. {detail}",
                names=names,
                detail=failed[0][1],
            )
        )


def judge(seen: InForce, limits: Limits) -> Iterator[Verdict]:
    """A verdict on each protection, from what the container reported."""
    capable = any(mask.strip("0") for mask in seen.capabilities)
    yield expect(Message("user"), seen.uid != 0, Message("a user other than root"), "root")
    yield expect(Message("capabilities"), not capable, Message("none"), seen.capabilities)
    yield expect(
        Message("privileges"),
        seen.no_new_privileges,
        Message("no way to gain more"),
        Message("no-new-privileges off"),
    )
    if seen.own_kernel:
        yield from ((name, True, _LEFT_TO_RUNTIME) for name in (_SECCOMP, _MEMORY, _CPUS, _PROCESSES))
        return
    yield expect(_SECCOMP, seen.seccomp, Message("a filter on system calls"), Message("none"), SECCOMP_REMEDY)
    yield at_most(_MEMORY, seen.memory, limits.memory_bytes, spell_size(limits.memory_bytes))
    # An engine may round the share to a whole percent.
    yield at_most(_CPUS, seen.cpus, limits.cpus + 0.01, f"{min(seen.cpus or limits.cpus, limits.cpus):g}")
    yield at_most(_PROCESSES, seen.pids, limits.pids, str(limits.pids))


def expect(name: str, holds: bool, promise: str, found: object, remedy: str = OVERRIDE_REMEDY) -> Verdict:
    """A verdict whose text is `promise` if the check passed, and otherwise says what was found and how to fix it."""
    return (
        name,
        holds,
        promise
        if holds
        else Message(
            "Expected {promise}, but found {found}. {remedy}", promise=promise, found=found, remedy=remedy
        ),
    )


def at_most(name: str, actual: float | None, most: float, spelled: str) -> Verdict:
    """The verdict on a limit that must be set, and be no higher than `most`."""
    holds = actual is not None and actual <= most
    return (
        name,
        holds,
        spelled
        if holds
        else Message(
            "The limit ({limit}) is not in force. {remedy}",
            limit=spelled,
            remedy=CGROUP_REMEDY,
        ),
    )
