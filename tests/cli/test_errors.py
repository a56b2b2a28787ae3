"""An error is reported in a line or two that name the cause, and leaves no session behind."""

import socket
import subprocess
import sys

import pytest

from codeact import CodeActError
from codeact.errors import needs_extra
from codeact.store.store import Store
from scripts import command_docs


@pytest.fixture
def fails(codeact, home):
    def run(*arguments, status=1, **environment):
        done = codeact(*arguments, status=status, **environment)
        assert done.stdout == "" and done.stderr.startswith("Error: ")
        assert len(done.stderr.splitlines()) <= 2
        assert Store(home).sessions() == []
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("run", 2, "Say what to do"),
        ("rnu", 2, "Did you mean 'run'"),
        ("run x --mode fast", 2, "See `codeact run --help`"),
        ("run x --allow everything", 2, "overwrite"),
        ("run x --memory lots", 2, "not a size"),
        ("run x -f \x1b[2Jgone.csv", 1, "No such file or folder: \\x1b[2Jgone.csv"),
        ("run x --out /dev/null/out", 1, "not a folder"),
        ("run x --resume nothing", 1, "no session 'nothing'"),
        ("exec gone.py", 1, "gone.py"),
        ("exec -", 2, "no code in stdin"),
        ("chat", 2, "needs a terminal"),
        ("sessions delete", 2, "which session"),
        ("approve nothing", 1, "no request 'nothing'"),
        ("image build --with ./thing", 2, "not a package's name"),
    ],
)
def test_bad_input(fails, arguments, status, cause):
    assert cause in fails(*arguments.split(), status=status)


def test_no_docker(fails, tmp_path):
    assert "Cannot reach Docker" in fails("run", "x", DOCKER_HOST=f"unix://{tmp_path}/none.sock")


def test_no_ollama(fails):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "`ollama serve`" in fails("run", "x", OLLAMA_HOST=f"127.0.0.1:{deaf.getsockname()[1]}")


def test_no_such_model(fails, ollama):
    ollama.models = []
    assert "`ollama pull tiny`" in fails("run", "x", CODEACT_MODEL="tiny")


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(CodeActError, match=r"pip install 'codeact\[web\]'"), needs_extra("web", "Serving"):
        __import__("a_library_that_is_not_installed")


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("--help", {"pydantic", "docker", "rich", "prompt_toolkit", "langgraph", "langchain_core"}),
        ("sessions", {"langgraph", "langchain_core"}),
        ("approvals", {"langgraph", "langchain_core"}),
    ],
)
def test_commands_import_only_what_they_need(command, unwanted):
    arguments = [sys.executable, "-X", "importtime", "-m", "codeact", command]
    times = subprocess.run(arguments, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in times.splitlines()}
    assert "typer" in imported and not imported & unwanted


def test_the_manual_is_current():
    written = command_docs.TARGET.read_text(encoding="utf-8")
    assert written == command_docs.text(), "Run `python scripts/command_docs.py`."
