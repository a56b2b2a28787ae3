"""The faults. Each affects only its rig's own processes, containers or proxies, and counts once it has taken effect."""

import time
from contextlib import suppress

from docker.errors import APIError

from codeact.runtime.backends.docker.engine import client
from tests.chaos.proxy import Trap

FILLER = "filler.bin"
# Roughly how many times one step passes each kind of point at which the tripwire can pause the host.
_SEAMS = {"store": 45, "channel": 6, "file": 5, "tool": 1}
_OF_CONTAINERS = ("kill kernel", "kill supervisor", "kill container", "freeze container", "fill workspace")
_OF_CONNECTIONS = tuple(f"{how} {what}" for what in ("model", "docker") for how in ("cut", "stall", "garble"))
KINDS = ("kill host", "kill worker", "fill store", *_OF_CONTAINERS, *_OF_CONNECTIONS)


def lay(kind, rig, rng):
    return (Connection if kind in _OF_CONNECTIONS else Blow)(kind, rig, rng)


class Blow:
    """A fault that is injected while the tripwire has paused the host.

    `needs` names the kind of step that reaches the tripwire soonest.
    """

    def __init__(self, kind, rig, rng):
        self.kind, self._rig, self._rng, self.landed = kind, rig, rng, []
        self._choose_moment()

    def strike(self):
        """Inject the fault. Returns the limit on the host's file sizes for the rest of its call, if there is one."""
        self.trip = None
        if self.kind == "fill store":
            return self._rng.choice((0, 0, 4096, 100_000))
        if self._rig.kill_worker(self._rng) if self.kind == "kill worker" else self._hit_container():
            self.landed.append(self.kind)
        # A frozen container cannot end itself, so only the next host's sweep removes it.
        if self.kind == "kill host" or (self.landed == ["freeze container"] and self._rng.random() < 0.3):
            self._rig.kill_host()
            self.landed.append("kill host")
        return None

    def after_call(self, left, refused_a_write):
        if refused_a_write:
            self.landed.append(self.kind)
        if self.trip:
            self.trip = self.trip[0], left
        elif not self.landed:
            self._choose_moment()

    def lift(self):
        pass

    def _choose_moment(self):
        weights = (1, 6, 1, 2) if self.kind in (*_OF_CONTAINERS, "kill worker") else (6, 2, 3, 1)
        (seam,) = self._rng.choices(list(_SEAMS), weights)
        self.trip = seam, self._rng.randint(1, 2 * _SEAMS[seam])
        self.needs = "dask" if self.kind == "kill worker" else "tool" if seam == "tool" else None

    def _hit_container(self):
        if self.kind == "kill host":
            return False
        api, running = client().api, self._rig.containers(status="running")
        if not running:
            return False
        container = self._rng.choice(running)
        with suppress(APIError):
            if self.kind == "kill kernel":
                return kill_kernel(container)
            if self.kind == "fill workspace":
                return "No space" in _inside(container, f"cat /dev/zero >> /workspace/{FILLER}")
            if self.kind == "kill supervisor":
                api.kill(container, self._rng.choice(("SIGKILL", "SIGKILL", "SIGSTOP")))
            elif self.kind == "kill container":
                api.remove_container(container, force=True)
            else:
                self._freeze(container)
            return True
        return False

    def _freeze(self, container):
        client().api.pause(container)
        if self._rng.random() < 0.2:
            time.sleep(self._rng.uniform(1, 6))
            client().api.unpause(container)


class Connection:
    """A fault that a proxy injects by cutting, stalling or garbling replies."""

    trip = None

    def __init__(self, kind, rig, rng):
        how, what = kind.split()
        self.kind, self._proxy = kind, getattr(rig, what)
        if what == "model":
            self.needs, trap = "model", Trap(how, rng, after=rng.randrange(6), times=rng.choice((1, 1, 3)))
        elif rng.random() < 0.5:
            self.needs, trap = "docker", Trap(how, rng, after=rng.randrange(6))
        else:
            self.needs, trap = None, Trap(how, rng, attached=True, after=rng.randrange(20))
        self._trap = self._proxy.trap = trap

    @property
    def landed(self):
        return [self.kind] if self._trap.sprung else []

    def after_call(self, *_):
        if self.landed:
            self.lift()

    def lift(self):
        self._proxy.trap = None


def kill_kernel(container):
    # Inside the container, this is every process but the supervisor and the shell itself.
    return "hit" in _inside(container, "kill -9 -1 && echo hit")


def _inside(container, command):
    api = client().api
    return api.exec_start(api.exec_create(container, ["sh", "-c", command])).decode(errors="replace")
