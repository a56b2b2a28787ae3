import subprocess
import sys
from pathlib import Path

from tests.mock_ollama import MockOllama
from tests.scripting import py, verdict


def test_the_approval_example_rejects_and_then_approves(monkeypatch):
    first, second = (py(f"open('sales.csv', 'w').write('{text}')") for text in "ab")
    with MockOllama([first, verdict("unsafe"), second, verdict("safe"), "Sorted."]) as server:
        monkeypatch.setenv("CODEACT_BASE_URL", server.url)
        command = [sys.executable, Path(__file__).parents[2] / "examples/approve.py"]
        shown = subprocess.run(command, input="n\ny\n", capture_output=True, text=True, check=True).stdout
    assert shown.count("modified sales.csv") == 2 and "Critic: unsafe" in shown
    assert shown.endswith("Sorted.\nThe copy of sales.csv changed.\n")
