"""Prints medians, spread and ratios. Only the ratios can be compared between machines or runs."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import uv

from benchmarks.peers_image import ensure_peers_image
from benchmarks.speed import own, plain_script

HERE = Path(__file__).parent
PEERS_ENVIRONMENT = HERE.parents[1] / ".cache/peers"
PEERS = ("smolagents", "autogen", "llm_sandbox")

Samples = dict[tuple[str, str], list[float]]


def peers_python() -> Path:
    python, command = PEERS_ENVIRONMENT / "bin/python", [uv.find_uv_bin(), "--quiet"]
    if not python.exists():
        subprocess.run([*command, "venv", "--python", sys.executable, PEERS_ENVIRONMENT], check=True)
    install = ["pip", "install", "--compile-bytecode", "--python", python, "-r", HERE / "peers.txt"]
    subprocess.run([*command, *install], check=True)
    return python


def measure(rounds: int, job_rounds: int) -> Samples:
    image, python = ensure_peers_image(), peers_python()
    samples: Samples = defaultdict(list)

    def trial(name: str, kind: str) -> None:
        command = [python if name in PEERS else sys.executable, HERE / "contenders.py", name, image, kind]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        for measure, value in json.loads(printed.splitlines()[-1]).items():
            samples[measure, name].append(value)

    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", file=sys.stderr)
        for name in ("ours", "bare", *PEERS):
            trial(name, "session")
        samples["start", "ours, from a pool, with pandas"].append(own.from_pool())
        samples["import", "codeact"].append(own.command("-c", "import codeact"))
        samples["import", "codeact --help"].append(own.command("-m", "codeact", "--help"))
        samples["import", "langgraph"].append(own.command("-c", "import langgraph.graph, langchain_ollama"))
        if number < job_rounds:
            for name in PEERS:
                trial(name, "jobs")
            with tempfile.TemporaryDirectory() as home:
                for isolation in own.JOBS:
                    samples["jobs", f"ours, {isolation}"].append(own.jobs_a_second(isolation, home))
    return samples


def report(samples: Samples) -> None:
    median = {key: statistics.median(values) for key, values in samples.items()}
    for (measure, name), values in sorted(samples.items(), key=lambda item: item[0][0]):
        scale, unit = (1, "a second") if measure == "jobs" else (1000, "ms")
        low, middle, high = (value * scale for value in (min(values), median[measure, name], max(values)))
        print(f"{measure:11} {name:31} {middle:9.2f} {unit} ({low:.2f} to {high:.2f}, n={len(values)})")

    start, trip, close = (min(median[m, peer] for peer in PEERS) for m in ("start", "round trip", "close"))
    jobs, imports = max(median["jobs", peer] for peer in PEERS), median["import", "langgraph"]
    at_most = {
        "cold start / fastest peer": (median["start", "ours"] / start, 0.75),
        "round trip / fastest peer": (median["round trip", "ours"] / trip, 0.6),
        "round trip / bare kernel": (median["round trip", "ours"] / median["round trip", "bare"], 1.25),
        "close / fastest peer": (median["close", "ours"] / close, 0.3),
        "import codeact / LangGraph": (median["import", "codeact"] / imports, 0.25),
        "codeact --help / LangGraph": (median["import", "codeact --help"] / imports, 0.25),
    }
    at_least = {
        "fastest peer's start / pool": (start / median["start", "ours, from a pool, with pandas"], 30),
        "jobs, a container each / best peer": (median["jobs", "ours, container"] / jobs, 2),
        "jobs, a process each / best peer": (median["jobs", "ours, process"] / jobs, 40),
    }
    print()
    for sign, ratios in (("<=", at_most), (">=", at_least)):
        for name, (ratio, target) in ratios.items():
            met = ratio <= target if sign == "<=" else ratio >= target
            print(f"{name:36} {ratio:7.2f}  target {sign} {target:<5} {'met' if met else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--job-rounds", type=int, default=2, help="how many of the rounds also run batches")
    options = parser.parse_args()
    if min(options.rounds, options.job_rounds) < 1:
        parser.error("there must be at least one round of each")
    report(measure(options.rounds, options.job_rounds))
    print()
    plain_script.report(options.rounds, options.job_rounds)
    print()
    for state, megabytes in own.idle_memory().items():
        print(f"idle memory, {state}: {megabytes:.0f} MB")
    for megabytes in (10, 500):
        speeds = own.transfer(megabytes)
        print(f"a file of {megabytes} MB: {speeds['in']:.0f} MB/s in, {speeds['out']:.0f} MB/s out")


if __name__ == "__main__":
    main()
