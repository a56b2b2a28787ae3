"""Measures the gate's cost for a harmless cell, by alternating `Session.execute` and `Sandbox.run` plus a snapshot.

Run `python -m benchmarks.gate`. The store is in the temporary folder, so set TMPDIR to measure another disk.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

from codeact import Agent, Sandbox, Session

ROUNDS, WARM_UP, TARGET_MS = 200, 10, 50
CELL = "values = [n * n for n in range({n})]\nprint(sum(values))"


def bare(box: Sandbox, code: str) -> str:
    cell = box.run(code)
    box.snapshot()
    return cell.stdout


def gated(session: Session, code: str) -> str:
    return session.execute(code).cells[0].stdout


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        Sandbox() as box,
        Agent(home=home, critic=False).session() as session,
    ):
        ways: dict[str, Callable[[str], str]] = {
            "Sandbox.run and a snapshot": partial(bare, box),
            "Session.execute": partial(gated, session),
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for n in range(WARM_UP + ROUNDS):
            for name in sorted(ways, reverse=bool(n % 2)):
                began = time.perf_counter()
                printed = ways[name](CELL.format(n=n))
                times[name].append(1000 * (time.perf_counter() - began))
                if int(printed) != sum(k * k for k in range(n)):
                    raise SystemExit(f"{name} gave the wrong sum.")
    print("| Way | Median ms | 90th percentile ms |\n| --- | --- | --- |")
    without, through = (series[WARM_UP:] for series in times.values())
    for name, series in zip(ways, (without, through), strict=True):
        print(f"| {name} | {statistics.median(series):.1f} | {statistics.quantiles(series, n=10)[-1]:.1f} |")
    added = statistics.median(b - a for a, b in zip(without, through, strict=True))
    ratio = statistics.median(through) / statistics.median(without)
    print(f"\nThe gate adds {added:.1f} ms ({ratio:.1f} times in all); the target is at most {TARGET_MS} ms.")


if __name__ == "__main__":
    main()
