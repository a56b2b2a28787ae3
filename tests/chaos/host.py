"""The process under test: a user's program that makes one call of the public interface for each command."""

import faulthandler
import gc
import os
import signal
import threading
import time
import traceback
from contextlib import suppress

import psutil

import codeact.models.ollama_chat

# The fork server imports these once, which makes a new host cheap.
import codeact.modes.auto
import codeact.store.checkpoints  # noqa: F401
from codeact import Agent, CodeActError, Job, Limits, Policy, iter_batch
from codeact.agent import store_of, variant
from codeact.modes.tasks.events import CellEvent
from codeact.runtime.backends.docker import containers, engine
from tests.chaos import pace
from tests.chaos.faults import FILLER
from tests.chaos.tripwire import Tripwire

# With this little memory, the container preloads no libraries.
LIMITS = Limits(memory="256m", disk="8m")
_SETTLING_SECONDS = 20


class Program:
    def __init__(self, wire):
        def charge(number: int) -> int:
            """Has an effect outside the sandbox."""
            wire.tell("tool", ("charge", number))
            wire.touch("tool")
            return number

        def transfer(number: int) -> int:
            """The same, and needs a person."""
            wire.tell("tool", ("transfer", number))
            wire.touch("tool")
            return number

        self._wire, self._session = wire, None
        self._agent = Agent("mock", tools=[charge, transfer], limits=LIMITS)
        store_of(self._agent).checkpoints.delete_thread(
            ""
        )  # This opens the checkpoint files, so they do not count as leaked.
        self._descriptors = _descriptors()

    def begin(self, folder, rehearse):
        policy = Policy(ask_tools=("transfer",), rehearse=rehearse)
        agent = variant(self._agent, store_of(self._agent), None, containers.LocalDocker(), policy=policy)
        with agent.session(folder=folder) as session:
            return session.id

    def session(self, id, method, *arguments):
        self._session = self._session or self._agent.open(id)
        with self._session.listening(self._hear):
            result = getattr(self._session, method)(*arguments)
        if not hasattr(result, "cells"):
            return None
        return {"pending": result.pending, "cells": [_brief(cell) for cell in result.cells]}

    def choose(self, id, mode):
        self._session = self._session or self._agent.open(id)
        self._session.mode = mode

    def stored(self, id):
        """The session's files, and its number of undos."""
        self._session = session = self._session or self._agent.open(id)
        files = {path: session.read(path) for path in session.files if path != FILLER}
        return files, sum(entry.event == "undone" for entry in session.audit())

    def batch(self, jobs, keywords):
        jobs, policy = [Job(**job) for job in jobs], Policy(ask="never")
        for result in iter_batch(jobs, agent=self._agent, policy=policy, progress=False, **keywords):
            self._wire.tell("job", (result.id, result.status, result.value or result.stdout))

    def close(self):
        session, self._session = self._session, None
        if session:
            session.close()

    def leftovers(self):
        """The threads and file descriptors that have leaked since the start."""
        deadline = time.monotonic() + pace.seconds(_SETTLING_SECONDS)
        while True:
            threads = [t.name for t in threading.enumerate() if t is not threading.main_thread()]
            if not threads:
                # Idle connections to Docker are kept for reuse, on purpose.
                for client in engine._clients.values():
                    client.close()
                gc.collect()
            extra = _descriptors() - self._descriptors
            if (not threads and extra <= 0) or time.monotonic() > deadline:
                return threads + ([f"{extra} descriptors"] if extra > 0 else [])
            time.sleep(0.2)

    def _hear(self, event):
        if isinstance(event, CellEvent):
            self._wire.tell("cell", _brief(event.cell))


def join_rig(environment, mark):
    os.environ.update(environment)
    # Give the rig its own machine id. Its processes then sweep only the rig's containers, and no other process's sweep
    # can hide a container that they leak.
    containers._machine = lambda: mark


def serve(orders, releases, environment, mark):
    join_rig(environment, mark)
    faulthandler.register(signal.SIGUSR1)
    os.environ["CODEACT_MODEL_SILENCE"] = str(pace.seconds(2))
    wire = Tripwire(orders, releases)
    threading.excepthook = lambda failed: wire.tell("escaped", _told(failed.exc_value))
    program = Program(wire)
    with suppress(EOFError):
        while True:
            name, arguments, trip = orders.recv()
            pace.shorten_waits()
            wire.arm(trip)
            try:
                ending = "returned", getattr(program, name)(*arguments)
            except CodeActError as error:
                ending = "raised", f"{type(error).__name__}: {error}"
            except Exception as error:
                ending = "escaped", _told(error)
            wire.disarm()
            wire.tell(*ending)


def _descriptors():
    return psutil.Process().num_fds()


def _brief(cell):
    return {"code": cell.code, "status": cell.status, "stdout": cell.stdout, "restarted": cell.restarted}


def _told(error):
    return "".join(traceback.format_exception(error))
