"""Checks whether a long session gets slower or uses more space, by comparing its last tenth with its first.

Run `python -m benchmarks.long_session`. Turn by turn, a scripted model runs ten cells and the user ten more.
Each cell changes a variable and a file. A bare sandbox runs the same cells in between, as a measure of how
busy the machine was.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from codeact import Agent, Sandbox, Session
from codeact.testing import ScriptedModel

CELLS_A_TASK = 10
CELLS_A_TURN = 2 * CELLS_A_TASK
# The window is small because the prompt grows with every step until the window is full.
WINDOW = 2048


class Turn(NamedTuple):
    """One turn's measurements. Times are milliseconds per cell, and sizes are bytes at the end of the turn."""

    step: float
    host_cpu: float
    bare: float
    memory: int
    store: int


def cell(number: int) -> str:
    return f"total = {number} * 7\nopen('latest.txt', 'w').write(str(total))\nprint('total', total)"


def replies(first: int) -> list[str]:
    return [*(f"```python\n{cell(first + n)}\n```" for n in range(CELLS_A_TASK)), "The total is saved."]


def take_turn(session: Session, first: int) -> None:
    cells = session.run(f"Save the totals from {first} on.").cells
    for number in range(first + CELLS_A_TASK, first + CELLS_A_TURN):
        cells += session.execute(cell(number)).cells
    if [one.stdout for one in cells] != [f"total {7 * (first + n)}\n" for n in range(CELLS_A_TURN)]:
        raise SystemExit(f"The cells from {first} on went wrong: {cells}")


def measure(starts: range, home: Path) -> list[Turn]:
    model = ScriptedModel([])
    turns = []
    with Agent(model, home=home, context=WINDOW).session() as session, Sandbox() as box:
        for first in starts:
            # Clear the prompts that the scripted model has kept, since a real model would not use that memory.
            model.replies, model.calls = replies(first), []
            began, used = time.perf_counter(), time.process_time()
            take_turn(session, first)
            ended, used = time.perf_counter(), time.process_time() - used
            for number in range(first, first + CELLS_A_TURN):
                box.run(cell(number))
            seconds = (ended - began, used, time.perf_counter() - ended)
            store = sum(path.stat().st_size for path in home.rglob("*") if path.is_file())
            times = (1000 * span / CELLS_A_TURN for span in seconds)
            turns.append(Turn(*times, psutil.Process().memory_info().rss, store))
    return turns


def figures(before: Turn, tenth: list[Turn]) -> dict[str, float]:
    return {
        "Step, ms": statistics.median(turn.step for turn in tenth),
        "Step, in bare cells": statistics.median(turn.step / turn.bare for turn in tenth),
        "Host CPU a step, ms": statistics.median(turn.host_cpu for turn in tenth),
        "Host memory, MB": tenth[-1].memory / 1e6,
        "Store growth a cell, KB": (tenth[-1].store - before.store) / len(tenth) / CELLS_A_TURN / 1e3,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=2000)
    count = max(parser.parse_args().cells // CELLS_A_TURN, 10)
    with tempfile.TemporaryDirectory() as home:
        # An extra first turn warms up the imports and SQLite's journals.
        turns = measure(range(0, (count + 1) * CELLS_A_TURN, CELLS_A_TURN), Path(home))
    size = count // 10
    first, last = figures(turns[0], turns[1 : size + 1]), figures(turns[-size - 1], turns[-size:])
    print(f"| {count * CELLS_A_TURN:,} cells | First tenth | Last tenth | Ratio |\n" + "| --- " * 4 + "|")
    for name in first:
        print(f"| {name} | {first[name]:.1f} | {last[name]:.1f} | {last[name] / first[name]:.2f} |")
    print(f"\nThe store ended at {turns[-1].store / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
