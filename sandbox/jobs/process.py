"""One job as the foreman follows it: its output, its calls of tools, and its end."""

import codecs
import os
import select
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from sandbox import link, processes
from sandbox.channel import Host
from sandbox.frames import Frame
from sandbox.jobs.child import become_job

_PIPE_BYTES = 1 << 16


class JobProcess:
    """`children` is a descriptor that becomes readable when a child ends."""

    def __init__(self, host: Host, children: int, call_tool: Callable[[Frame], tuple[Frame, bytes]]) -> None:
        self._host, self._children, self._call_tool = host, children, call_tool
        self._pipes: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}
        self._reported = False

    def run(self, code: str, job: Frame) -> Frame:
        """Returns how it ended, if it did not end by itself. No process of it is left."""
        oom_kills, stdout, stderr = processes.oom_kills(), os.pipe(), os.pipe()
        for name, (reader, _) in (("stdout", stdout), ("stderr", stderr)):
            os.set_blocking(reader, False)
            self._pipes[reader] = name, codecs.getincrementaldecoder("utf-8")("replace")
        try:
            # A listener for each job, so that no request of one is left waiting for the next.
            with link.listen() as listener:
                if not (pid := os.fork()):
                    become_job(code, job, stdout[1], stderr[1])
                exit_code = self._follow(pid, listener)
        finally:
            processes.kill_all()
            self._drain()
            for descriptor in (*stdout, *stderr):
                os.close(descriptor)
        if self._reported:
            return {}
        if exit_code is None:
            return {"ended": "killed"}
        if exit_code == -signal.SIGKILL and processes.oom_kills() > oom_kills:
            return {"ended": "out_of_memory"}
        detail = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        return {"ended": "crashed", "detail": detail}

    def _follow(self, pid: int, listener: socket.socket) -> int | None:
        host = self._host
        sources = [host.reader, self._children, listener.fileno(), *self._pipes]
        while not self._reported:
            ready = [host.reader] if host.backlog else select.select(sources, [], [])[0]
            self._drain()
            if listener.fileno() in ready:
                link.serve(listener, self._answer)
            elif host.reader in ready:
                if host.receive()["op"] == "kill":
                    break
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGINT)
            elif self._children in ready:
                os.read(self._children, 4096)
                if pid in (ended := processes.reap()):
                    return ended[pid]
        return None

    def _answer(self, request: Frame, body: bytes) -> tuple[Frame, bytes]:
        self._drain()
        if request["kind"] == "report":
            self._host.send("output", output=request["output"])
            self._reported = True
            return {}, b""
        return self._call_tool(request)

    def _drain(self) -> None:
        for pipe, (name, decoder) in self._pipes.items():
            with suppress(BlockingIOError):
                if text := decoder.decode(os.read(pipe, _PIPE_BYTES)):
                    self._host.send("output", output={"output_type": "stream", "name": name, "text": text})
