"""The whole product against a plain script: a fresh Python that imports pandas, reads a CSV and prints one sum.

The model is a local mock that answers at once. `python -m benchmarks.speed.plain_script` runs these alone.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.speed.contenders import expect, timed
from codeact import Agent
from tests.mock_ollama import MockOllama

SUM = "print(int(df['units'].sum()))"
SMALL_ROWS, LARGE_ROWS = 1000, 5_000_000
TARGETS = {
    "run, small": 4,
    "card": 0.25,
    "undo": 0.25,
    "fork": 1,
    "run, large": 3,
    "store, to the file's size": 0.75,
}
# A person reads a result before the next step, and what was begun in the background ends meanwhile.
_PAUSE_SECONDS = 3


def write_sales(path: Path, rows: int, seed: int = 0) -> int:
    """Write a CSV of about 50 bytes a row, and return the sum of its units."""
    random = np.random.default_rng(seed)

    def some(values: list[str]) -> pa.Array:
        return pa.array(values).take(random.integers(len(values), size=rows))

    units = random.integers(1, 100, rows)
    columns = {
        "id": np.arange(rows),
        "date": some([f"2026-{month:02}-{day:02}" for month in range(1, 13) for day in range(1, 29)]),
        "region": some(["华东", "华北", "华南", "西南", "东北"]),
        "product": some([f"Product {number}" for number in range(2000)]),
        "units": units,
        "amount": random.integers(100, 1_000_000, rows) / 100,
    }
    with path.open("wb") as file:
        file.write(f"{','.join(columns)}\n".encode())
        csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=False, quoting_style="none"))
    return int(units.sum())


def _command(total: int, *arguments: object, **environment: str) -> float:
    words = [sys.executable, *map(str, arguments)]
    seconds, done = timed(
        lambda: subprocess.run(words, env=os.environ | environment, capture_output=True, text=True)
    )
    expect(done.stdout or done.stderr, str(total))
    return seconds


def plain(path: Path, total: int) -> float:
    return _command(total, "-c", f"import pandas as pd\ndf = pd.read_csv({str(path)!r})\n{SUM}")


def run(path: Path, total: int, code: str = SUM) -> tuple[float, float]:
    """The seconds of `codeact run`, and the size of its store as a share of the file's."""

    def repeat_output(body: dict) -> str:
        return body["messages"][-1]["content"].split("\n")[1]

    with (
        MockOllama([f"```python\n{code}\n```", repeat_output]) as model,
        tempfile.TemporaryDirectory() as home,
    ):
        words = ("-m", "codeact", "run", "How many units?", "-f", path, "--model", "mock")
        seconds = _command(total, *words, OLLAMA_HOST=model.url, CODEACT_HOME=home)
        stored = sum(file.stat().st_size for file in Path(home).rglob("*") if file.is_file())
    return seconds, stored / path.stat().st_size


def in_session(path: Path, total: int) -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as home, Agent(home=home, critic=False).session([path]) as session:
        session.execute(f"import pandas as pd\ndf = pd.read_csv({path.name!r})")
        seconds, result = timed(lambda: session.execute(f"df.head().to_csv({path.name!r})"))
        session.reject(result.pending.id)
        yield "card", seconds

        session.execute("df = df.head(0)")
        seconds, result = timed(lambda: session.undo() and session.execute(SUM))
        expect(result.answer, str(total))
        yield "undo", seconds

        session.fork().close()
        time.sleep(_PAUSE_SECONDS)
        forking, fork = timed(session.fork)
        with fork:
            seconds, result = timed(lambda: fork.execute(SUM))
        expect(result.answer, str(total))
        yield "fork", forking + seconds


def report(rounds: int, large_rounds: int) -> None:
    ratios, seconds = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        totals = {
            small: write_sales(small, SMALL_ROWS),
            large: write_sales(large, LARGE_ROWS * bool(large_rounds)),
        }
        run(small, totals[small])
        for number in range(rounds):
            base = plain(small, totals[small])
            for name, taken in [
                ("run, small", run(small, totals[small])[0]),
                *in_session(small, totals[small]),
            ]:
                ratios[name].append(taken / base)
                seconds[name].append(taken)
            if number < large_rounds:
                base, (taken, share) = plain(large, totals[large]), run(large, totals[large])
                ratios["run, large"].append(taken / base)
                seconds["run, large"].append(taken)
                ratios["store, to the file's size"].append(share)
    for name, values in ratios.items():
        ratio, taken = statistics.median(values), seconds.get(name)
        print(
            f"{name:27} {ratio:6.2f} ({min(values):.2f} to {max(values):.2f})  target <= {TARGETS[name]:<5}",
            "met" if ratio <= TARGETS[name] else "MISSED",
            f"{statistics.median(taken):.2f} s" if taken else "",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed.plain_script", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--large-rounds", type=int, default=3, help="how many also run the large file")
    report(**vars(parser.parse_args()))
