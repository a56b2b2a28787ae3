"""One host process with its own store, mock model, proxies and Dask cluster, and the containers that it starts."""

import multiprocessing
import os
import secrets
import signal
import time
from contextlib import ExitStack, suppress

from docker.errors import APIError

from codeact.runtime.backends.docker.engine import client
from tests.chaos import host, pace, replies
from tests.chaos.cluster import Cluster
from tests.chaos.oracle import Broken
from tests.chaos.proxy import Proxy
from tests.mock_ollama import MockOllama

_CALL_SECONDS = 90
# A Dask worker takes 20 seconds to notice that its caller has died.
_REMOVAL_SECONDS = 40
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([host.__name__, Cluster.__module__])


class Rig(ExitStack):
    """`hear` gets what the host reports during a call. `codes` is what the model writes for each step."""

    def __init__(self, place, hear, dask):
        super().__init__()
        self._hear, self._mark, self._process = hear, f"chaos-{secrets.token_hex(6)}", None
        self.codes, self.fault, self.trace, self.longest = {}, None, [], 0.0
        self._mock = self.enter_context(MockOllama([self._reply] * 16))
        self.model = Proxy(("127.0.0.1", 0), ("127.0.0.1", self._mock.server_port))
        # A socket in a private folder: a port would open Docker to every user of the machine.
        self.docker = Proxy(str(place / "docker.sock"), engine_socket())
        for end in (self.model.close, self.docker.close, self._remove_containers, self.kill_host):
            self.callback(end)
        self._environment = {
            "CODEACT_HOME": str(place / "home"),
            "XDG_CONFIG_HOME": str(place / "config"),
            "OLLAMA_HOST": f"http://127.0.0.1:{self.model.address[1]}",
            "DOCKER_HOST": f"unix://{self.docker.address}",
        }
        self.cluster = self.enter_context(Cluster(self._start)) if dask else None

    def call(self, name, *arguments):
        """Call the host. Returns how the call ended ("returned", "raised" or "killed"), and its value or error."""
        if not self._process:
            self._start_host()
        began = time.monotonic()
        self._orders.send((name, arguments, self.fault.trip if self.fault else None))
        ending = self._follow(name, began)
        self.longest = max(self.longest, time.monotonic() - began)
        self.trace.append(f"{name}{arguments!r:.110} {time.monotonic() - began:.1f} s -> {_short(ending)}")
        return ending

    def kill_host(self):
        if self._process:
            self._process.kill()
            self._process.join()
            self._process = None

    def containers(self, *labels, **filters):
        """The ids of the containers that this rig's hosts started."""
        filters["label"] = [f"codeact.machine={self._mark}", *labels]
        return [found["Id"] for found in client().api.containers(all=True, filters=filters)]

    def kill_worker(self, rng):
        """Kill a Dask worker that has a container running. Returns whether there was one."""
        busy = [p for p in self.cluster.workers if self.containers(f"codeact.owner={p}", status="running")]
        if busy:
            self.cluster.kill_worker(rng.choice(busy))
        return bool(busy)

    def check_nothing_is_left(self):
        _, leftovers = self.call("leftovers")
        if leftovers:
            raise Broken(f"The host was left with {leftovers}.")
        deadline = time.monotonic() + pace.seconds(_REMOVAL_SECONDS)
        while left := self.containers():
            if time.monotonic() > deadline:
                states = [client().api.inspect_container(id)["State"]["Status"] for id in left]
                raise Broken(f"Containers were left: {states}.")
            time.sleep(0.3)

    def _follow(self, name, began):
        allowed = 0
        while time.monotonic() - began < (allowed := max(allowed, pace.seconds(_CALL_SECONDS))):
            if not self._orders.poll(1):
                continue
            try:
                kind, value = self._orders.recv()
            except (EOFError, OSError):
                if self._process:
                    raise Broken(f"The host died by itself in {name}.") from None
                return "killed", None
            if kind in ("returned", "raised"):
                return kind, value
            if kind == "escaped":
                raise Broken(f"{name} raised what is no CodeActError:\n{value}")
            if kind == "tripped":
                self._strike()
            elif kind != "disarmed":
                self._hear(kind, value)
            elif self.fault:
                self.fault.after_call(*value)
        os.kill(self._process.pid, signal.SIGUSR1)
        time.sleep(1)
        raise Broken(f"{name} did not return in {allowed:.0f} s. Its threads are listed on stderr.")

    def _strike(self):
        size_limit = self.fault.strike()
        self.trace.append(f"  struck: {self.fault.landed}")
        if self._process:
            self._releases.send(size_limit)

    def _start_host(self):
        (self._orders, orders), (self._releases, releases) = _PROCESSES.Pipe(), _PROCESSES.Pipe()
        with orders, releases:
            self._process = self._start(host.serve, orders, releases)

    def _start(self, target, *arguments):
        arguments = (*arguments, self._environment, self._mark)
        process = _PROCESSES.Process(target=target, args=arguments, daemon=True)
        process.start()
        return process

    def _reply(self, body):
        self._mock.turns.append(self._reply)
        return replies.reply(body, self.codes)

    def _remove_containers(self):
        for container in self.containers():
            with suppress(APIError):
                client().api.remove_container(container, force=True)


def engine_socket():
    path = getattr(getattr(client().api, "_custom_adapter", None), "socket_path", None)
    if not path:
        raise SystemExit("The chaos harness needs a Docker daemon on a local Unix socket.")
    return path


def _short(ending):
    how, value = ending
    if isinstance(value, dict):
        cells = [(cell["status"], cell["stdout"][-30:]) for cell in value["cells"]]
        value = f"asks about {value['pending'].kind}" if value["pending"] else cells
    return f"{how} {value!s:.300}"
