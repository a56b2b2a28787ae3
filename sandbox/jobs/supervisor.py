"""The first process of a container that runs jobs, one at a time, each in a process that it follows."""

import codecs
import gc
import importlib
import os
import select
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress

from sandbox import link, processes, workspace
from sandbox.base_supervisor import BaseSupervisor, chunks_of
from sandbox.channel import Host
from sandbox.frames import Frame
from sandbox.jobs.child import become_job
from sandbox.kernel import streams
from sandbox.workspace import Entry

_PIPE_BYTES = 1 << 16


class JobSupervisor(BaseSupervisor):
    def __init__(self, host: Host, capacity: int) -> None:
        super().__init__(host, capacity)
        self._children, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        sys.dont_write_bytecode = True
        streams.install()
        _settle()

    def warm(self, modules: list[str]) -> Frame:
        """Import what coming jobs will. One that cannot be imported is for the job to report."""
        gc.disable()
        for module in modules:
            with suppress(Exception):
                importlib.import_module(module)
        _settle()
        return {}

    def restore(self, files: dict[str, Entry], chunks: list[str], index: list[str]) -> Frame:
        """Inputs that the last job left as they were need not cross the channel again."""
        self._workspace.restore(files, self._host.fetch)
        self._held = chunks_of(files)
        self._report()
        return {}

    def run(self, code: str, job: Frame) -> Frame:
        os.makedirs(os.environ["HOME"], exist_ok=True)
        ending = JobProcess(self._host, self._children, self._call_tool).run(code, job)
        self._report()
        for note in self._workspace.take_notes():
            self._host.send(
                "output", output={"output_type": "stream", "name": "stderr", "text": f"[{note}]\n"}
            )
        workspace.clear_scratch()
        return ending

    def snapshot(self, room: int) -> Frame:
        """The files alone: a job's variables end with it."""
        self._report(self._keep)
        return {"value": {}}


def _settle() -> None:
    # A collection in a job would otherwise touch, and so copy, every page of the libraries.
    gc.freeze()
    gc.enable()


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
