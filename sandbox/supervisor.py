"""The first process of a session's container. It serves the host's requests, one at a time."""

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

_LIMIT_NOTE = "[The limit on processes was reached, so the processes that cells started were ended.]\n"
_RESTART_NOTE = "[The kernel had died since the last cell. This is a new one: earlier variables are gone.]\n"


class Supervisor(BaseSupervisor):
    """Serves the host's requests in a session's container, running cells in an IPython kernel."""

    def __init__(self, host: Host, capacity: int) -> None:
        super().__init__(host, capacity)
        self._relay = Relay(host)
        self._limit_note_due = False

    def ping(self) -> Frame:
        return {} if self._relay.alive() else {"ended": "crashed"}

    def warm(self) -> Frame:
        """Wait for the kernel and run an empty cell, so that the first real one is fast."""
        reply = self._relay.exchange(lambda: self._relay.kernel.execute("pass"), refuse)
        self._relay.used = False
        return reply

    def offer(self, tools: list[Frame]) -> Frame:
        """Make these host tools callable in this kernel and in later ones."""
        self._relay.tools, used = tools, self._relay.used
        reply = self._ask_kernel("offer", offered=tools)
        self._relay.used = used
        return reply

    def run(self, code: str, strict: bool = False) -> Frame:
        """Run a cell and report the files that it changed. A dead kernel is first replaced, unless `strict`."""
        if not self._relay.alive() and not strict:
            self._relay.restart()
            self._note(_RESTART_NOTE)
        reply = self._relay.exchange(lambda: self._relay.kernel.execute(code), self._call, forward=True)
        reply = self._free_processes() or reply
        if self._limit_note_due:
            self._limit_note_due = False
            self._note(_LIMIT_NOTE)
        self._report()
        return reply

    def place(self, files: dict[str, Entry], held: bool) -> Frame:
        """Write files from the host into the workspace. `held` means that the host has stored their chunks."""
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
        """Save the variables and files, sending the chunks that the host lacks."""
        reply = self._free_processes() or self._ask_kernel("save", held=list(self._held), room=room)
        named = reply.get("value", {}).get("chunks", ())
        self._report(self._keep)
        self._held = {*named, *chunks_of(self._workspace.reported)}
        notes = [*self._workspace.take_notes(), *reply.get("value", {}).pop("notes", ())]
        return {**reply, "left_out": self._workspace.left_out[:100], "notes": notes}

    def restore(self, files: dict[str, Entry], chunks: list[str], index: list[str]) -> Frame:
        """Reset the files and variables to a snapshot's, in a kernel that has run no cell."""
        if self._relay.used or not self._relay.alive():
            self._relay.restart()
        self._relay.hit_process_limit = self._limit_note_due = False
        self._workspace.restore(files, self._host.fetch)
        reply = self._load(index) if index else {}
        self._held = {*chunks, *chunks_of(files)}
        self._report()
        return reply

    def inspect(self, action: str, arguments: Frame) -> Frame:
        """Run one of the kernel's `ACTIONS`."""
        return self._ask_kernel(action, **arguments)

    def _load(self, index: list[str]) -> Frame:
        """Load the variables. If that kills the kernel, try again without what it was loading."""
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
        return self._ask_host(request, body)

    def _transfer(self, request: Frame, body: bytes) -> tuple[Frame, bytes]:
        if request["kind"] == "fetch":
            return {}, self._host.fetch(str(request["digest"]))
        if request["kind"] == "alive":
            # An empty report tells the host that loading is still making progress.
            self._host.send("files", files={})
            return {}, b""
        if request["kind"] != "chunk":
            return refuse(request, body)
        self._keep(blake3(body).hexdigest(), body)
        return {}, b""

    def _next_request(self) -> Frame:
        return self._relay.idle()

    def _free_processes(self) -> Frame:
        """End a fork bomb, if there is one. If the kernel dies in the process, returns the cause."""
        self._relay.stop_fork_bomb()
        if not self._relay.hit_process_limit:
            return {}
        self._relay.hit_process_limit, self._limit_note_due = False, True
        # The kernel's dead children count towards the limit until it reaps them.
        reply = self._ask_kernel("reap")
        return reply if "ended" in reply else {}

    def _note(self, text: str) -> None:
        self._host.send("output", output={"output_type": "stream", "name": "stderr", "text": text})


def main() -> NoReturn:
    # matplotlib reads this variable when it is imported, which may happen before the kernel sets it.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    Supervisor.main()
