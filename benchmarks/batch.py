"""Measures the time per job and the host's memory for batches of different sizes. Neither should grow with the size.

Run `python -m benchmarks.batch`. Each size runs in its own process, as a named batch, so every result is stored.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from codeact import Job, iter_batch

CODE = "import pandas as pd\nresult = pd.DataFrame({'k': [1, 1, 2], 'v': n}).groupby('k').v.sum().max()"


class Measured(NamedTuple):
    first_seconds: float
    job_milliseconds: float
    host_milliseconds: float
    peak_megabytes: float


def measure(count: int, workers: int, isolation: str) -> Measured:
    """Timing starts at the first result, since the start-up cost would make large batches look faster per job."""
    jobs = (Job(code=CODE, inputs={"n": n}) for n in range(count))
    with tempfile.TemporaryDirectory() as home:
        began, first, done = time.perf_counter(), None, 0
        keywords = {"workers": workers, "isolation": isolation, "name": "bench", "progress": False}
        for result in iter_batch(jobs, home=home, **keywords):
            if result.value != 2 * result.id:
                raise RuntimeError(f"Job {result.id} went wrong: {result}")
            last, done = (time.perf_counter(), time.process_time()), done + 1
            first = first or last
    if done != count:
        raise RuntimeError(f"{done} results for {count} jobs")
    wall, host = ((end - start) * 1000 / (count - 1) for start, end in zip(first, last, strict=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(first[0] - began, wall, host, peak / 1e6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[1000, 10_000])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--isolation", choices=["process", "container"], default="process")
    given = parser.parse_args()
    if min(given.sizes) < 2:
        parser.error("each size is at least 2")
    print(
        "| Jobs | First result, s | A job, ms | Ratio | Jobs a second | Host CPU a job, ms | Host peak, MB |"
    )
    print("| --- " * 7 + "|")
    base = None
    for count in given.sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            first, job, host, peak = process.submit(measure, count, given.workers, given.isolation).result()
        base = base or job
        figures = f"{first:.1f} | {job:.1f} | {job / base:.2f} | {1000 / job:.1f} | {host:.1f} | {peak:.0f}"
        print(f"| {count:,} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
