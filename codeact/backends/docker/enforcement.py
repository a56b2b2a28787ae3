"""What a daemon says of itself, and whether by its own word it can lock a container down."""

from weakref import WeakKeyDictionary

from docker import DockerClient
from docker.types import Ulimit
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_pascal

from codeact.backends.docker.engine import client, docker_errors
from codeact.errors import DockerError
from codeact.runtime.limits import Limits

CGROUP_REMEDY = (
    "The engine needs the cgroup controllers cpu, memory and pids. A rootless one needs cgroup v2 and systemd, "
    "and those controllers delegated to you: put `Delegate=cpu cpuset io memory pids` under `[Service]` in "
    "/etc/systemd/system/user@.service.d/delegate.conf, and reboot."
)
SECCOMP_REMEDY = (
    "The kernel and the engine must support seccomp, and it must not be set to `unconfined`: see "
    "`seccomp-profile` in Docker's daemon.json, or `seccomp_profile` in Podman's containers.conf."
)
_OPEN_FILES = 4096
# This counts all of a user's processes, in every container, so it is far above the limit of one.
_PROCESSES_A_USER = 32768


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
        return self.buildah_version is not None

    @property
    def is_rootless(self) -> bool:
        return "name=rootless" in (self.security_options or ())

    @property
    def seccomp_profile(self) -> str | None:
        """The profile of a container that names none, or `None` if there is no seccomp at all."""
        for option in self.security_options or ():
            if option.startswith("name=seccomp"):
                return option.partition("profile=")[2]
        return None

    def has_other_runtime(self, limits: Limits) -> bool:
        """Whether the container's runtime may bring a kernel of its own, as gVisor does."""
        return (limits.runtime or self.default_runtime) not in ("runc", "crun")

    def ulimits(self, **more: int) -> list[Ulimit]:
        limits = {"nofile": _OPEN_FILES, **more}
        if self.is_podman and not self.is_rootless:
            # Its default is a million or more, and a service that may not grant that starts nothing.
            limits["nproc"] = _PROCESSES_A_USER
        return [Ulimit(name=name, soft=limit, hard=limit) for name, limit in limits.items()]

    def missing_limits(self) -> list[str]:
        has = {"memory": self.memory_limit, "cpus": self.cpu_cfs_quota, "processes": self.pids_limit}
        if self.cgroup_driver == "none" or (self.is_rootless and self.cgroup_version == "1"):
            return list(has)
        # Podman's flags tell of the machine, not of what it may use, so only its containers can say.
        return [] if self.is_podman else [name for name, present in has.items() if not present]


_described: "WeakKeyDictionary[DockerClient, Daemon]" = WeakKeyDictionary()


def describe() -> Daemon:
    """The selected daemon, which is asked once."""
    if (found := _described.get(docker := client())) is None:
        with docker_errors("describing itself"):
            found = _described[docker] = Daemon.model_validate(docker.info())
    return found


def require_lockdown(limits: Limits) -> Daemon:
    """The selected daemon, unless it says that it cannot lock a container down."""
    daemon = describe()
    if problem := _problem(daemon, limits):
        # It is asked again next time, when it may have been mended.
        _described.pop(client(), None)
        raise DockerError(problem)
    return daemon


def _problem(daemon: Daemon, limits: Limits) -> str | None:
    name = "Podman" if daemon.is_podman else "Docker"
    if missing := daemon.missing_limits():
        return f"{name} cannot apply a limit on {', '.join(missing)}, so no code will run. {CGROUP_REMEDY}"
    if daemon.seccomp_profile is None and not daemon.has_other_runtime(limits):
        return f"{name} cannot filter system calls, so no code will run. {SECCOMP_REMEDY}"
    if daemon.is_podman and limits.runtime not in (None, daemon.default_runtime):
        return (
            f"Podman's service runs every container with {daemon.default_runtime}, and would ignore "
            f'runtime={limits.runtime!r}. Set `runtime = "{limits.runtime}"` under `[engine]` in '
            "containers.conf, and restart the service."
        )
    return None
