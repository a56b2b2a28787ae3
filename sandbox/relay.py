"""Carries one request to the kernel, and its outputs to the host in the order they were made."""

import os
import signal
import time
from collections.abc import Callable
from typing import Any

import zmq

from sandbox import frames, link, processes, workspace
from sandbox.channel import Host
from sandbox.frames import Frame
from sandbox.kernel import app
from sandbox.kernel_process import KernelProcess

# Text is held this long, so that the pieces of one print arrive as one output.
_HOLD_SECONDS = 0.01
_HOLD_CHARACTERS = 1 << 16
_OUTPUTS = {"execute_result", "display_data", "error"}


class Relay:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.tools: list[Frame] = []
        self._listener = link.listen()
        self._children, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._held_name, self._held_text, self._held_since = "", "", 0.0
        self._awaited = ""
        self._forwarding = self._begun = self._interrupting = False
        self._reply: Frame = {}
        self._refused_forks = 0
        #: Whether processes were ended for reaching their limit.
        self.crowded = False
        self._start()

    def restart(self) -> None:
        self.kernel.close()
        self._reached_process_limit()
        workspace.clear_scratch()
        self._start()

    def idle(self) -> Frame:
        """Wait for the host's next order. What the kernel writes meanwhile belongs to no cell."""
        while not (order := self._step(refuse)):
            pass
        return order

    def alive(self) -> bool:
        self.kernel.exit_code = processes.reap().get(self.kernel.pid, self.kernel.exit_code)
        return self.kernel.exit_code is None

    def calm_fork_bomb(self) -> None:
        """Among a fork bomb's processes, the kernel would get no time even to end its cell."""
        if self._reached_process_limit() or self.crowded:
            processes.kill_all_but(self.kernel.pid)
            self.alive()
            self._reached_process_limit()

    def converse(self, send: Callable[[], str], handler: link.Handler, *, forward: bool = False) -> Frame:
        """The kernel's reply to what `send` sends, or `{"ended": why}` once a new kernel is starting."""
        self._reply, self._begun, self._interrupting = {}, False, False
        self._awaited, sent, killed = "", False, False
        oom_kills = processes.oom_kills()
        while self.kernel.exit_code is None and not killed and (self._awaited or not sent):
            if self.kernel.ready and not sent:
                self._drain()
                self._awaited, sent, self._forwarding = send(), True, forward
                self.used = True
            op = self._step(handler).get("op")
            killed = op == "kill"
            self._interrupting |= op == "interrupt"
            # A kernel ignores the signal until it has begun the cell.
            if self._interrupting and self._begun:
                self._interrupting = False
                self.kernel.interrupt()
                self.calm_fork_bomb()
        self.flush()
        self._forwarding = False
        if self.kernel.exit_code is None and not killed:
            return self._reply
        ending = {"ended": "killed"} if killed else self._cause_of_death(oom_kills)
        self.restart()
        return ending

    def flush(self) -> None:
        """Pass on all that the cell has written so far."""
        self._drain()
        self._flush()

    def _reached_process_limit(self) -> bool:
        before, self._refused_forks = self._refused_forks, processes.refused_forks()
        self.crowded |= self._refused_forks > before
        return self._refused_forks > before

    def _start(self) -> None:
        self.kernel = KernelProcess(self.tools)
        self.used = False
        self._poller = zmq.Poller()
        sources = (self._host.reader, self._children, self._listener.fileno(), *self.kernel.pipes)
        for source in (*sources, self.kernel.iopub, self.kernel.shell):
            self._poller.register(source, zmq.POLLIN)

    def _step(self, handler: link.Handler) -> Frame:
        """Deal with whatever is ready, and return the host's order if one came."""
        if self._host.backlog:
            return self._host.receive()
        ready: dict[Any, int] = dict(
            self._poller.poll(int(_HOLD_SECONDS * 1000) if self._held_text else None)
        )
        for pipe, name in self.kernel.pipes.items():
            if pipe in ready:
                self._hold(name, self.kernel.text(pipe))
        if self.kernel.iopub in ready:
            self._publish(self.kernel.message())
        if self.kernel.shell and self.kernel.shell in ready:
            self.kernel.shell.recv_multipart()
        if self._listener.fileno() in ready:
            link.serve(self._listener, handler)
        if self._children in ready:
            os.read(self._children, 4096)
            self.alive()
        if time.monotonic() - self._held_since >= _HOLD_SECONDS:
            self._flush()
        if self._host.backlog or self._host.reader in ready:
            return self._host.receive()
        return {}

    def _publish(self, message: Frame) -> None:
        kind, content = message["msg_type"], message["content"]
        if self._awaited and message["parent_header"].get("msg_id") == self._awaited:
            if kind == "execute_input":
                self._begun = True
            elif kind == app.REPLY:
                self._reply = content
            elif kind == "status" and content["execution_state"] == "idle":
                self._awaited = ""
            elif kind in _OUTPUTS and self._forwarding:
                self.flush()
                self._send_output({**content, "output_type": kind})
                if kind == "error":
                    self.calm_fork_bomb()
        if kind == "display_data":
            self.kernel.acknowledge_display()

    def _send_output(self, output: Frame) -> None:
        try:
            frames.check_shape(output)
            self._host.send("output", output=output)
        except ValueError as error:
            self._hold("stderr", f"[An output was left out: {error}.]\n")

    def _drain(self) -> None:
        for pipe, name in self.kernel.pipes.items():
            self._hold(name, self.kernel.text(pipe))

    def _hold(self, name: str, text: str) -> None:
        if not text or not self._forwarding:
            return
        if name != self._held_name or len(self._held_text) > _HOLD_CHARACTERS:
            self._flush()
        if not self._held_text:
            self._held_name, self._held_since = name, time.monotonic()
        self._held_text += text

    def _flush(self) -> None:
        if self._held_text:
            text, self._held_text = self._held_text, ""
            self._send_output({"output_type": "stream", "name": self._held_name, "text": text})

    def _cause_of_death(self, oom_kills_before: int) -> Frame:
        code = self.kernel.exit_code or 0
        if code == -signal.SIGKILL and processes.oom_kills() > oom_kills_before:
            return {"ended": "out_of_memory"}
        return {"ended": "crashed", "detail": signal.strsignal(-code) if code < 0 else f"exit code {code}"}


def refuse(request: Frame, body: bytes) -> tuple[Frame, bytes]:
    return {"error": {"name": "RuntimeError", "message": "Tools can be called only while a cell runs."}}, b""
