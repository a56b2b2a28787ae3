"""A Dask scheduler and two worker processes on the loopback interface, for one rig's batches."""

import asyncio
import logging
from contextlib import ExitStack
from threading import Lock

from distributed import LocalCluster, Worker

from tests.chaos import host, pace

_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
_WORKERS = 2
_START_SECONDS = 60
# A scheduler imports its dashboard as it starts. Without bokeh that fails, and another thread can see half a module.
_ONE_START_AT_A_TIME = Lock()

# Dask's `silence_logs` is not used, because it would stop working for every cluster when the first one closes.
logging.getLogger("distributed").setLevel(logging.CRITICAL)


class Cluster(ExitStack):
    """`start` runs a function in a new process, with the rig's environment and mark as its last arguments."""

    def __init__(self, start):
        super().__init__()
        self._start, self.workers = start, {}
        options = {"n_workers": 0, "scheduler_port": 0, **_LOOPBACK}
        with _ONE_START_AT_A_TIME:
            self._local = self.enter_context(LocalCluster(**options))
        self.address = self._local.scheduler_address
        self.callback(lambda: [self._end(pid) for pid in list(self.workers)])
        for _ in range(_WORKERS):
            self._add_worker()
        self._local.wait_for_workers(_WORKERS, timeout=pace.seconds(_START_SECONDS))

    def kill_worker(self, pid):
        """Kill a worker and start a replacement, as a service manager would."""
        self._end(pid)
        self._add_worker()

    def _add_worker(self):
        process = self._start(_serve, self.address)
        self.workers[process.pid] = process

    def _end(self, pid):
        process = self.workers.pop(pid)
        process.kill()
        process.join()


def _serve(scheduler, environment, mark):
    async def work():
        async with Worker(scheduler, nthreads=1, **_LOOPBACK) as worker:
            await worker.finished()

    host.join_rig(environment, mark)
    pace.shorten_waits()
    logging.disable(logging.ERROR)
    asyncio.run(work())
