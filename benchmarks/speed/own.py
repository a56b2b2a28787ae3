"""The measurements that apply only to codeact."""

import os
import subprocess
import sys

from benchmarks.speed.contenders import PANDAS_JOB, WORKERS, expect, timed
from codeact import Job, Limits, Pool, Sandbox, run_batch
from codeact.runtime.backends.docker.engine import client

MB = 1 << 20
JOBS = {"container": 16, "process": 400}


def from_pool() -> float:
    with Pool(size=1) as pool:
        pool.wait()
        taking, box = timed(lambda: Sandbox(pool=pool))
        with box:
            running, cell = timed(lambda: box.run(PANDAS_JOB))
    expect(cell.stdout, "4950")
    return taking + running


def jobs_a_second(isolation: str, home: str) -> float:
    """Jobs per second over the whole call, including the time to start and remove the workers."""
    jobs = [Job(code=PANDAS_JOB) for _ in range(JOBS[isolation])]
    seconds, results = timed(
        lambda: run_batch(jobs, workers=WORKERS, isolation=isolation, progress=False, home=home)
    )
    for result in results:
        expect(str(result.value), "4950")
    return len(jobs) / seconds


def command(*arguments: str) -> float:
    return timed(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True))[0]


def idle_memory() -> dict[str, float]:
    """MB of the container's own memory, without the page cache, which containers share."""

    def used(box: Sandbox) -> float:
        stats = client().api.stats(box.container_id, stream=False)["memory_stats"]["stats"]
        return stats.get("rss", stats.get("anon")) / MB

    with Sandbox() as box:
        box.run("pass")
        empty = used(box)
        box.run("import pandas, matplotlib.pyplot")
        return {"a new session": empty, "with pandas and matplotlib": used(box)}


def transfer(megabytes: int) -> dict[str, float]:
    """The speed of copying a file into and out of the sandbox, in MB per second."""
    data = os.urandom(megabytes * MB)
    with Sandbox(limits=Limits(memory="2g")) as box:
        box.run("pass")
        writing, _ = timed(lambda: box.write("data", data))
        reading, back = timed(lambda: box.read("data"))
    if back != data:
        raise SystemExit("the file came back changed")
    return {"in": megabytes / writing, "out": megabytes / reading}
