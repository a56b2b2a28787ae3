"""Native Windows, played by a Python that says it is one and lacks what Windows lacks."""

import subprocess
import sys

# Libraries are imported first, since on the real Windows they would find what they look for.
WINDOWS = """
import asyncio, os, sys
import docker, httpx, langchain_core.tools, langgraph.graph, pydantic, rich.console, typer
sys.platform = "win32"
sys.modules.update(fcntl=None, termios=None)
del os.register_at_fork, os.fork, os.getuid
"""
SENTENCE = "codeact does not run on native Windows: use it inside WSL2 (`wsl --install`)."


def on_windows(code, *arguments):
    return subprocess.run([sys.executable, "-c", WINDOWS + code, *arguments], capture_output=True, text=True)


def test_the_command_says_one_sentence():
    done = on_windows("from codeact.cli import main; main()", "run", "a task")
    assert (done.returncode, done.stdout, done.stderr) == (2, "", f"Error: {SENTENCE}\n")


def test_every_public_name_imports_or_says_the_same():
    code = """
import codeact
for name in codeact.__all__:
    try:
        getattr(codeact, name)
    except codeact.UsageError as error:
        print(name, error)
"""
    done = on_windows(code)
    assert done.stderr == ""
    assert {f"{name} {SENTENCE}" for name in ("Agent", "Sandbox", "run_batch")} <= set(
        done.stdout.splitlines()
    )
