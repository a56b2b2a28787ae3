"""`codeact --help`, against importing LangGraph and langchain-ollama. The target is a quarter."""

import statistics
import subprocess
import sys
import time

_ROUNDS = 5
_COMMANDS = {
    "codeact --help": ["-m", "codeact", "--help"],
    "the imports": ["-c", "import langgraph.graph, langchain_ollama"],
}


def _seconds(arguments: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main() -> None:
    rounds = [[_seconds(arguments) for arguments in _COMMANDS.values()] for _ in range(_ROUNDS)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"codeact --help: {ours:.2f} s; the imports: {theirs:.2f} s; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
