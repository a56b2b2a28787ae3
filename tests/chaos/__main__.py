"""Runs sessions and batches under faults, and checks the promises: `python -m tests.chaos --help`.

The seed fixes the faults and the users' choices. Threads and Docker keep their own time, so two runs
with one seed are alike but not identical.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from random import Random
from threading import Event

from codeact.runtime.backends.docker.image import ensure_image
from tests.chaos.faults import KINDS
from tests.chaos.oracle import Broken, Oracle
from tests.chaos.rig import Rig
from tests.chaos.user import User
from tests.modes.scripts import MODES

_FAULTS_A_SESSION = 8
_TRACE_LINES = 25


@dataclass
class Tally:
    landed: Counter = field(default_factory=Counter)
    work: Counter = field(default_factory=Counter)
    broken: list = field(default_factory=list)
    longest: float = 0.0


def deal(faults, kinds, modes, rng):
    """Pair each fault with a mode. The order is random, and every kind is included before any is repeated.

    Faults in the host come more often, because they can happen at the most points.
    """
    deck, more = list(kinds), [kind for kind in ("kill host", "kill host", "fill store") if kind in kinds]
    while len(deck) < faults:
        deck += rng.sample([*kinds, *more], len(kinds) + len(more))
    return list(zip(rng.sample(deck[:faults], faults), cycle(modes)))


def run_session(deck, seed, tally, stopping):
    oracle, dask = Oracle(), any(kind == "kill worker" for kind, _ in deck)
    with tempfile.TemporaryDirectory(prefix="chaos-") as place, Rig(Path(place), oracle.hear, dask) as rig:
        user = User(rig, oracle, Path(place), Random(seed))
        try:
            user.begin_session()
            for kind, mode in deck:
                if stopping.is_set():
                    return
                if kind == "kill host" and tally.landed:
                    # Check for leaks from the earlier faults first, since killing the host would hide them.
                    user.leave()
                tally.landed.update(user.work_through(kind, mode))
                user.recover()
            user.leave()
        except Broken as error:
            tally.broken.append(f"{seed}: {error}")
            print(f"BROKEN in {seed}: {error}", *rig.trace[-_TRACE_LINES:], sep="\n  ", file=sys.stderr)
        tally.work, tally.longest = oracle.totals, rig.longest
        print(f"{seed}: {tally.landed.total()} faults, longest call {rig.longest:.0f} s", file=sys.stderr)


def run(options):
    deck = deal(options.faults, options.kind or KINDS, options.mode or MODES, Random(options.seed))
    sessions = max(-(-len(deck) // _FAULTS_A_SESSION), min(options.lanes, len(deck)))
    chosen = options.session or range(sessions)
    tallies, stopping = {number: Tally() for number in chosen}, Event()
    with ThreadPoolExecutor(options.lanes) as lanes:
        runs = [
            lanes.submit(run_session, deck[n::sessions], f"seed {options.seed}, session {n}", tally, stopping)
            for n, tally in tallies.items()
        ]
        try:
            for done in runs:
                done.result()
        finally:
            stopping.set()
            lanes.shutdown(cancel_futures=True)
    return list(tallies.values())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lanes", type=int, default=4, help="how many hosts work at once")
    parser.add_argument("--kind", action="append", choices=KINDS, help="only faults of this kind")
    parser.add_argument("--mode", action="append", choices=MODES, help="only tasks in this mode")
    parser.add_argument("--session", action="append", type=int, help="only this session of the run")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith("CODEACT_")]:
        del os.environ[name]
    ensure_image()
    began, tallies = time.monotonic(), run(options)
    landed = sum((tally.landed for tally in tallies), Counter())
    report = {
        "seed": options.seed,
        "faults": landed.total(),
        "landed": dict(sorted(landed.items())),
        "work": sum((tally.work for tally in tallies), Counter()),
        "longest call, seconds": round(max(tally.longest for tally in tallies), 1),
        "seconds": round(time.monotonic() - began),
        "broken": [promise for tally in tallies for promise in tally.broken],
    }
    print(json.dumps(report, indent=2))
    return 1 if report["broken"] else 0


if __name__ == "__main__":
    sys.exit(main())
