"""The first process of a container that runs jobs, one at a time."""

import gc
import importlib
import os
import signal
import sys
from contextlib import suppress

from sandbox import workspace
from sandbox.frames import Frame
from sandbox.host import Host
from sandbox.jobs.process import JobProcess
from sandbox.kernel import streams
from sandbox.steward import Steward, chunks_of
from sandbox.workspace import ROOT, Entry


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
        missing = self._workspace.keep_only(files)
        for path in files.keys() - missing.keys():
            runnable = files[path].get("directory") or files[path]["executable"]
            os.chmod(f"{ROOT}/{path}", 0o755 if runnable else 0o644)
        self._workspace.place(missing, self._host.fetch)
        self._held = chunks_of(files)
        self._report()
        return {}

    def run(self, code: str, job: Frame) -> Frame:
        os.makedirs(os.environ["HOME"], exist_ok=True)
        ending = JobProcess(self._host, self._children, self._call_tool).run(code, job)
        workspace.clear_scratch()
        self._report()
        return ending

    def snapshot(self, room: int) -> Frame:
        """The files alone: a job's variables end with it."""
        self._report(self._keep)
        return {"value": {}}


def _settle() -> None:
    # A collection in a job would otherwise touch, and so copy, every page of the libraries.
    gc.freeze()
    gc.enable()
