"""The first process of a container that runs jobs, one at a time."""

import gc
import importlib
import os
import signal
import sys
from contextlib import suppress

from sandbox import workspace
from sandbox.base_supervisor import Steward, chunks_of
from sandbox.channel import Host
from sandbox.frames import Frame
from sandbox.jobs.process import JobProcess
from sandbox.kernel import streams
from sandbox.workspace import Entry


class Foreman(Steward):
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
