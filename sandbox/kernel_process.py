"""A kernel as the supervisor holds it: a forked process, its output pipes and a Jupyter client."""

import codecs
import os
import secrets
import signal
import traceback
from contextlib import suppress
from typing import Any, NoReturn

import zmq
from jupyter_client.blocking.client import BlockingKernelClient

from sandbox import processes
from sandbox.frames import Frame
from sandbox.kernel import app

_PIPE_BYTES = 1 << 16


class KernelProcess:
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
        # The write ends stay open here too, so a cell that closes its own never makes these read as ended.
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
        """The next message on iopub, which must be waiting."""
        assert self.iopub is not None
        _, parts = self._client.session.feed_identities(self.iopub.recv_multipart())
        message: Frame = self._client.session.deserialize(parts)
        # The kernel greets each subscriber; until then, what it publishes would be lost.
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
        """End the kernel and all that it started. No ZeroMQ state may be alive at the next fork."""
        processes.kill_all()
        self._context.destroy(linger=0)
        for descriptor in self._descriptors:
            os.close(descriptor)


def _become_kernel(
    connection: Frame, tools: list[Frame], stdout: int, stderr: int, receipts: int
) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.dup2(receipts, app.RECEIPTS, inheritable=False)
        # The channel to the host closes here, before the process can be reached through /proc.
        os.closerange(app.RECEIPTS + 1, os.sysconf("SC_OPEN_MAX"))
        os.setsid()
        processes.set_dumpable(True)
        processes.volunteer_for_oom(500)
        app.run(connection, tools)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
