"""The real command, in a folder of its own, with a mock as its only model server."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack

import pexpect
import pytest

from codeact.runtime.backends.docker import engine
from tests.mock_ollama import MockOllama

PATIENCE = 280
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")


class Terminal(pexpect.spawn):
    def see(self, text):
        """Wait for the text. Returns what came before it, without the terminal's escapes."""
        self.expect_exact(text)
        return _ESCAPES.sub("", self.before).replace("\r", "")

    def enter(self, prompt, line):
        before = self.see(prompt)
        self.send(f"{line}\r")
        # Reading a line turns bracketed paste on, and accepting it turns that off.
        self.expect_exact("\x1b[?2004l")
        return before

    def ends(self):
        self.expect(pexpect.EOF)
        self.close()
        return self.exitstatus


class Command:
    def __init__(self, folder, ollama, stack):
        self.folder, self.ollama, self._stack = folder, ollama, stack

    def __call__(self, *arguments, status=0, stdin="", **environment):
        process = self.start(*arguments, **environment)
        out, err = process.communicate(stdin, timeout=PATIENCE)
        assert (process.returncode, "Traceback" in err) == (status, False), out + err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def start(self, *arguments, **environment):
        process = subprocess.Popen(
            [sys.executable, "-m", "codeact", *map(str, arguments)],
            cwd=self.folder,
            env=self._environment(environment),
            encoding="utf-8",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def terminal(self, *arguments, **environment):
        terminal = Terminal(
            sys.executable,
            ["-m", "codeact", *map(str, arguments)],
            cwd=self.folder,
            env=self._environment({"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", **environment}),
            encoding="utf-8",
            timeout=PATIENCE,
            dimensions=(50, 120),
        )
        self._stack.callback(terminal.close, force=True)
        return terminal

    def containers(self, pid):
        return engine.client().api.containers(all=True, filters={"label": f"codeact.owner={pid}"})

    def _environment(self, more):
        unwanted = ("NO_COLOR", "FORCE_COLOR", "VISUAL", "EDITOR", "COLUMNS", "LINES")
        inherited = {name: value for name, value in os.environ.items() if name not in unwanted}
        return {**inherited, "PYTHONUTF8": "1", "OLLAMA_HOST": self.ollama.url, **more}


@pytest.fixture
def ollama(monkeypatch):
    with MockOllama() as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        yield server


@pytest.fixture
def codeact(tmp_path, ollama):
    with ExitStack() as stack:
        yield Command(tmp_path, ollama, stack)


@pytest.fixture
def notes(tmp_path):
    """A file of the user's, in a folder that a session can work on."""
    path = tmp_path / "work" / "notes.txt"
    path.parent.mkdir()
    path.write_text("mine\n")
    return path
