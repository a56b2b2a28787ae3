"""Runs each example with a real model, as its user would, and counts the runs that reach the right result.

Run `python -m benchmarks.examples --model NAME`. Every request is approved.
"""

import argparse
import io
import os
import re
import runpy
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import openpyxl

from codeact import CodeActError

FOLDER = Path(__file__).parents[1] / "examples"
#: Runs an example and says whether its result is right. It takes a function that returns the output so far.
Trial = Callable[[Callable[[], str]], bool]


def example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(FOLDER / f"{name}.py"))


def stock_prices(mode: str, printed: Callable[[], str]) -> bool:
    example("stock_prices")["main"]([mode])
    answer = printed().partition("): ")[2]
    return (
        "(done" in printed() and "12.75" in answer and not re.search(r"GLOBEX (closed|was|is) higher", answer)
    )


def stock_keeping(printed: Callable[[], str]) -> bool:
    main = example("stock_keeping")["main"]
    first = main()
    return bool(first.pending) and "380" in (main(first.session_id, "120").answer or "")


def chinese_characters(printed: Callable[[], str]) -> bool:
    example("chinese_characters")["main"]()
    written = printed().rpartition("文件内容：")[2]
    return len(re.findall("[一-鿿]", written)) == 10 and "原来的内容" not in written


def docker_command(printed: Callable[[], str]) -> bool:
    example("docker_command")["main"]()
    answer = printed().rpartition("{'stopped'")[0].replace("\\\n", " ")
    needed = (r"8080:80\b", r"site\W*.*/usr/share/nginx/html", r":ro\b|readonly", r"nginx:\d")
    return any(all(re.search(part, line) for part in needed) for line in re.findall("docker run.*", answer))


def approve(printed: Callable[[], str]) -> bool:
    names = example("approve")
    before = names["SALES"].read_text().splitlines()[1:]
    after = names["result"].files.get("sales.csv", b"").decode("utf-8-sig").splitlines()[1:]
    old, new = ([float(line.rpartition(",")[2]) for line in lines] for lines in (before, after))
    return new == sorted(old, reverse=True)


def patterns(printed: Callable[[], str]) -> bool:
    example("patterns")["main"]()
    slogan = re.search(r"refine: (.*) \(attempts", printed(), re.S)
    right = re.search(r"chain: .*LID.*sent to refunds.*fan_out: .*3\.4.*\b4\b.*refine", printed(), re.S)
    return bool(right and slogan and len(slogan[1].split()) <= 6)


def month_end(printed: Callable[[], str]) -> bool:
    sheet = openpyxl.load_workbook(example("month_end")["main"]() / "ledger.xlsx", data_only=True).active
    still_open = [cell.value for cell in sheet["F"][2:]]
    return still_open == [0, 0, 0, 450, 615, 1065] and printed().count("[request ") == 1


TRIALS: dict[str, Trial] = {
    **{
        f"stock_prices:{mode}": partial(stock_prices, mode) for mode in ("codeact", "react", "plan", "replan")
    },
    **{
        trial.__name__: trial
        for trial in (stock_keeping, chinese_characters, docker_command, approve, patterns, month_end)
    },
}


def run(name: str) -> bool:
    began = time.monotonic()
    with redirect_stdout(io.StringIO()) as output, patch("builtins.input", return_value="y"):
        try:
            right = TRIALS[name](output.getvalue)
        except CodeActError as error:
            right = False
            print(error)
    verdict = "right" if right else "wrong"
    print(f"## {name}: {verdict}, {time.monotonic() - began:.0f} s\n{output.getvalue()}", file=sys.stderr)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.examples", description=__doc__)
    parser.add_argument("--model", help="by default, CODEACT_MODEL")
    parser.add_argument("--example", choices=TRIALS, action="append", help="repeatable (default: all)")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--home", help="keep the sessions here, for `codeact sessions`")
    options = parser.parse_args()
    if options.model:
        os.environ["CODEACT_MODEL"] = options.model
    with tempfile.TemporaryDirectory() as home:
        os.environ["CODEACT_HOME"] = options.home or home
        print("| Example | Right |\n| --- | --- |")
        for name in options.example or TRIALS:
            print(f"| {name} | {sum(run(name) for _ in range(options.runs))} of {options.runs} |", flush=True)


if __name__ == "__main__":
    main()
