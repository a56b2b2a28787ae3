"""Runs the kernel process, passes requests to it, and forwards its outputs to the host in order."""

import codecs
import os
import secrets
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import zmq
from jupyter_client.blocking.client import BlockingKernelClient

from sandbox import frames, link, processes, read_progress, workspace
from sandbox.channel import Host
from sandbox.frames import Frame
from sandbox.kernel import app

_PIPE_BYTES = 1 << 16


# Text is buffered for this long, so that the pieces of one `print` arrive as one output.
_HOLD_SECONDS = 0.01
_HOLD_CHARACTERS = 1 << 16
_OUTPUTS = {"execute_result", "display_data", "error"}


class KernelProcess:
    """A kernel forked from the supervisor, with the sockets and pipes that connect to it."""

    def __init__(self, tools: list[Frame]) -> None:
        connection = {
            "transport": "ipc",
            "ip": f"@codeact-{secrets.token_hex(8)}",
            "key": secrets.token_hex(16),
            **{f"{name}_port": n for n, name in enumerate(("shell", "iopub", "stdin", "control", "hb"), 1)},
        }
        stdout, stderr, receipts = os.pipe(), os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            _become_kernel(connection, tools, stdout[1], stderr[1], receipts[0])
        # Keep the write ends open here too, so that the pipes never report end of file if a cell closes its own.
        self._descriptors = [*stdout, *stderr, *receipts]
        self._receipts = receipts[1]
        self.pipes = {stdout[0]: "stdout", stderr[0]: "stderr"}
        self._decoders = {pipe: codecs.getincrementaldecoder("utf-8")("replace") for pipe in self.pipes}
        for descriptor in (*self.pipes, self._receipts):
            os.set_blocking(descriptor, False)
        self.exit_code: int | None = None
        self.ready = False

        self._context: zmq.Context[Any] = zmq.Context()
        self._context.setsockopt(zmq.RECONNECT_IVL, 2)
        self._client = BlockingKernelClient(context=self._context)
        self._client.load_connection_info(connection)  # type: ignore[arg-type]
        self.iopub = self._client.iopub_channel.socket
        self.shell = self._client.shell_channel.socket

    def execute(self, code: str) -> str:
        return str(self._client.execute(code, allow_stdin=False, stop_on_error=False))

    def request(self, action: str, **arguments: object) -> str:
        """Ask for one of `app.ACTIONS`. The reply comes on iopub, like a cell's outputs."""
        message = self._client.session.msg(app.REQUEST, {"action": action, "arguments": arguments})
        self._client.shell_channel.send(message)
        return str(message["header"]["msg_id"])

    def message(self) -> Frame:
        """Read the next message on iopub. Call this only when one is waiting."""
        assert self.iopub is not None
        _, parts = self._client.session.feed_identities(self.iopub.recv_multipart())
        message: Frame = self._client.session.deserialize(parts)
        # The kernel sends each new subscriber a welcome message. Anything that it published before that would be
        # lost.
        self.ready = True
        return message

    def text(self, pipe: int) -> str:
        with suppress(BlockingIOError):
            return self._decoders[pipe].decode(os.read(pipe, _PIPE_BYTES))
        return ""

    def acknowledge_display(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._receipts, b".")

    def interrupt(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGINT)

    def close(self) -> None:
        """End the kernel and every process that it started.

        ZeroMQ's state is destroyed too, since it is unsafe to fork.
        """
        processes.kill_all()
        self._context.destroy(linger=0)
        for descriptor in self._descriptors:
            os.close(descriptor)


def _become_kernel(
    connection: Frame, tools: list[Frame], stdout: int, stderr: int, receipts: int
) -> NoReturn:
    try:
        processes.leave_supervisor(stdout, stderr, receipts)
        app.run(connection, tools)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


class Relay:
    """The supervisor's event loop between the host and the kernel. It replaces a kernel that dies."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self.tools: list[Frame] = []
        self._listener = link.listen()
        self._children = processes.watch_children()
        self._held_name, self._held_text, self._held_since = "", "", 0.0
        self._awaited = ""
        self._forwarding = self._begun = self._interrupting = False
        self._reply: Frame = {}
        self._refused_forks = 0
        self._has_mounts = os.path.isdir("/data") and bool(os.listdir("/data"))
        #: Whether the limit on processes was reached, so that the cells' processes had to be killed.
        self.hit_process_limit = False
        self._start()

    def restart(self) -> None:
        self.kernel.close()
        self._reached_process_limit()
        workspace.clear_scratch()
        self._start()

    def idle(self) -> Frame:
        """Wait for the host's next request. What the kernel prints meanwhile is discarded."""
        while not (request := self._step(refuse)):
            pass
        return request

    def alive(self) -> bool:
        self.kernel.exit_code = processes.reap().get(self.kernel.pid, self.kernel.exit_code)
        return self.kernel.exit_code is None

    def stop_fork_bomb(self) -> None:
        """Kill the cells' processes if they reached the limit. Otherwise the kernel would get no CPU time."""
        if self._reached_process_limit() or self.hit_process_limit:
            processes.kill_all_but(self.kernel.pid)
            self.alive()
            self._reached_process_limit()

    def exchange(self, send: Callable[[], str], handler: link.Handler, *, forward: bool = False) -> Frame:
        """Call `send`, and return the kernel's reply. With `forward`, its outputs go to the host.

        If the kernel dies or is killed, a new one is started and the reply is `{"ended": why}`.
        """
        self._reply, self._begun, self._interrupting = {}, False, False
        self._awaited, sent, killed = "", False, False
        oom_kills = processes.oom_kills()
        reading = read_progress.ReadProgress(self.kernel.pid) if forward and self._has_mounts else None
        while self.kernel.exit_code is None and not killed and (self._awaited or not sent):
            if self.kernel.ready and not sent:
                self._drain()
                self._awaited, sent, self._forwarding = send(), True, forward
                self.used = True
            op = self._step(handler, read_progress.SECONDS if reading else None).get("op")
            if reading and (progress := reading.report()):
                self._host.send("progress", **progress)
            killed = op == "kill"
            self._interrupting |= op == "interrupt"
            # A kernel ignores the signal until it has started the cell. During a fork bomb, it may get no CPU time to
            # report that it has started.
            if self._interrupting and (self._begun or self._reached_process_limit()):
                self._interrupting = False
                self.kernel.interrupt()
                self.stop_fork_bomb()
        self.flush()
        self._forwarding = False
        if self.kernel.exit_code is None and not killed:
            return self._reply
        code = self.kernel.exit_code or 0
        ending = {"ended": "killed"} if killed else processes.cause_of_death(code, oom_kills)
        self.restart()
        return ending

    def flush(self) -> None:
        """Send the host everything that the cell has written so far."""
        self._drain()
        self._flush()

    def _reached_process_limit(self) -> bool:
        before, self._refused_forks = self._refused_forks, processes.refused_forks()
        self.hit_process_limit |= self._refused_forks > before
        return self._refused_forks > before

    def _start(self) -> None:
        self.kernel = KernelProcess(self.tools)
        self.used = False
        self._poller = zmq.Poller()
        sources = (self._host.reader, self._children, self._listener.fileno(), *self.kernel.pipes)
        for source in (*sources, self.kernel.iopub, self.kernel.shell):
            self._poller.register(source, zmq.POLLIN)

    def _step(self, handler: link.Handler, seconds: float | None = None) -> Frame:
        """Handle whatever is ready within `seconds`, and return the host's request if one came."""
        if self._host.backlog:
            return self._host.receive()
        seconds = _HOLD_SECONDS if self._held_text else seconds
        ready: dict[Any, int] = dict(self._poller.poll(int(seconds * 1000) if seconds else None))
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
                    self.stop_fork_bomb()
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


def refuse(request: Frame, body: bytes) -> tuple[Frame, bytes]:
    """Return an error for a tool call that was made while no cell is running."""
    return {"error": {"name": "RuntimeError", "message": "Tools can be called only while a cell runs."}}, b""
