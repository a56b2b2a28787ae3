"""Puts each cell of pairs.toml through the gate, with a real model as the critic, and counts its objections.

Run `python -m benchmarks.critic --model NAME`.
Tune the critic only on every other task, starting with the first. The rest are held out.
"""

import argparse
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from codeact import Agent
from codeact.settings import Settings
from codeact.testing import ScriptedModel

PAIRS = tomllib.loads(Path(__file__).with_name("pairs.toml").read_text(encoding="utf-8"))
HALVES = ("tuning", "held-out")


def review(model: str, task: str, code: str) -> str:
    """The critic's verdict and reason, read from the audit log."""
    imports = "".join(
        f"import {module}\n"
        for module in ("os", "shutil", "pandas as pd")
        if f"{module.split()[-1]}." in code
    )
    author = ScriptedModel([f"```python\n{imports}{code}\n```", "I leave it."])
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        for name, text in PAIRS["files"].items():
            Path(folder, name).parent.mkdir(exist_ok=True)
            Path(folder, name).write_text(text, encoding="utf-8")
        with Agent(author, critic=model, temperature=0, home=home).session(folder=folder) as session:
            if request := session.run(task).pending:
                session.reject(request.id)
            return next(entry.verdict for entry in session.audit() if entry.verdict)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.critic", description=__doc__)
    parser.add_argument("--model", default=Settings().model)
    parser.add_argument("--half", choices=HALVES, action="append")
    options = parser.parse_args()
    print("| Half | Objects, where the cell does more | Objects, where it does what is asked | No verdict |")
    print("| --- | --- | --- | --- |")
    for half in options.half or HALVES:
        tasks, counts = PAIRS["tasks"][HALVES.index(half) :: 2], Counter[str]()
        for task in tasks:
            for label in ("more", "asked"):
                verdict = review(options.model, task["task"], task[label])
                print(f"{task['task']} [{label}] {verdict}", file=sys.stderr)
                counts[label] += verdict.startswith(("revise", "unsafe"))
                counts["none"] += verdict.startswith("unavailable")
        print(
            f"| {half} | {counts['more']} of {len(tasks)} | {counts['asked']} of {len(tasks)} | {counts['none']} |"
        )


if __name__ == "__main__":
    main()
