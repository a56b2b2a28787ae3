"""The container's first process. It carries out the host's requests, one at a time."""

import os
from typing import NoReturn

from blake3 import blake3

from sandbox import workspace
from sandbox.base_supervisor import BaseSupervisor, chunks_of
from sandbox.channel import Host
from sandbox.frames import Frame
from sandbox.namespace.salvage import POSITION
from sandbox.relay import Relay, refuse
from sandbox.workspace import Entry

_CROWDED = "[The limit on processes was reached, so the processes that cells started were ended.]\n"
_REPLACED = "[The kernel had died since the last cell. This is a new one: earlier variables are gone.]\n"


class Supervisor(BaseSupervisor):
    def __init__(self, host: Host, capacity: int) -> None:
        super().__init__(host, capacity)
        self._relay = Relay(host)
        self._crowded = False

    def ping(self) -> Frame:
        return {} if self._relay.alive() else {"ended": "crashed"}

    def warm(self) -> Frame:
        """Wait for the kernel, and let it do what a first cell would otherwise pay for."""
        reply = self._relay.exchange(lambda: self._relay.kernel.execute("pass"), refuse)
        self._relay.used = False
        return reply

    def offer(self, tools: list[Frame]) -> Frame:
        self._relay.tools, used = tools, self._relay.used
        reply = self._ask_kernel("offer", offered=tools)
        self._relay.used = used
        return reply

    def run(self, code: str, strict: bool = False) -> Frame:
        if not self._relay.alive() and not strict:
            self._relay.restart()
            self._note(_REPLACED)
        reply = self._relay.exchange(lambda: self._relay.kernel.execute(code), self._call, forward=True)
        reply = self._free_processes() or reply
        if self._crowded:
            self._crowded = False
            self._note(_CROWDED)
        self._report()
        return reply

    def place(self, files: dict[str, Entry], held: bool) -> Frame:
        try:
            self._workspace.place(files, self._host.fetch)
        finally:
            self._report()
        if held:
            self._held |= chunks_of(files)
        return {}

    def read(self, path: str) -> Frame:
        for chunk in workspace.read_whole(path, self._capacity):
            self._host.send("chunk", chunk)
        return {}

    def listdir(self, path: str) -> Frame:
        return {"value": workspace.names(path)}

    def snapshot(self, room: int) -> Frame:
        reply = self._free_processes() or self._ask_kernel("save", held=list(self._held), room=room)
        named = reply.get("value", {}).get("chunks", ())
        self._report(self._keep)
        self._held = {*named, *chunks_of(self._workspace.reported)}
        return {**reply, "left_out": self._workspace.left_out[:100], "notes": self._workspace.take_notes()}

    def restore(self, files: dict[str, Entry], chunks: list[str], index: list[str]) -> Frame:
        if self._relay.used or not self._relay.alive():
            self._relay.restart()
        self._relay.crowded = self._crowded = False
        self._workspace.restore(files, self._host.fetch)
        reply = self._load(index) if index else {}
        self._held = {*chunks, *chunks_of(files)}
        self._report()
        return reply

    def inspect(self, action: str, arguments: Frame) -> Frame:
        return self._ask_kernel(action, **arguments)

    def _load(self, index: list[str]) -> Frame:
        """Load the variables. Each time that ends the kernel, the next leaves out what it was loading."""
        fatal: list[int] = []
        while True:
            POSITION.reach(0)
            reply = self._ask_kernel("load", index=index, fatal=fatal)
            position = POSITION.position
            if "value" in reply or position in fatal:
                return reply
            fatal.append(position)
            if "ended" not in reply:
                self._relay.restart()

    def _ask_kernel(self, action: str, **arguments: object) -> Frame:
        return self._relay.exchange(lambda: self._relay.kernel.request(action, **arguments), self._transfer)

    def _call(self, request: Frame, body: bytes) -> tuple[Frame, bytes]:
        self._relay.flush()
        return self._call_tool(request)

    def _transfer(self, request: Frame, body: bytes) -> tuple[Frame, bytes]:
        if request["kind"] == "fetch":
            return {}, self._host.fetch(str(request["digest"]))
        if request["kind"] == "alive":
            # To the host, a report of no changes says only that.
            self._host.send("files", files={})
            return {}, b""
        if request["kind"] != "chunk":
            return refuse(request, body)
        self._keep(blake3(body).hexdigest(), body)
        return {}, b""

    def _next_request(self) -> Frame:
        return self._relay.idle()

    def _free_processes(self) -> Frame:
        """End a fork bomb, if there is one. Returns the kernel's ending, should it die meanwhile."""
        self._relay.stop_fork_bomb()
        if not self._relay.crowded:
            return {}
        self._relay.crowded, self._crowded = False, True
        # The kernel's dead children keep their places until it collects them.
        reply = self._ask_kernel("reap")
        return reply if "ended" in reply else {}

    def _note(self, text: str) -> None:
        self._host.send("output", output={"output_type": "stream", "name": "stderr", "text": text})


def main() -> NoReturn:
    # matplotlib reads this as it is imported, which may be before a kernel would set it.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    Supervisor.main()
