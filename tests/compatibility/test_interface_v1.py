"""A program written against the first release keeps working. The interface may grow, but never shrink."""

import subprocess
import sys
from pathlib import Path

import pytest

import codeact
from codeact.web.server import Server
from tests.compatibility import interface

RELEASED = set(Path(__file__).with_name("interface-v1.txt").read_text(encoding="utf-8").splitlines())


def test_nothing_is_removed_or_narrowed():
    assert interface.breaks(RELEASED, interface.describe()) == []


def test_what_the_description_cannot_see_is_accepted_too():
    options = {"host": "127.0.0.1", "allow_hosts": ["a.test"], "sessions": 2, "idle": 60, "upload": "1m"}
    with Server(codeact.Agent(), port=0, token="a" * 16, **options) as server:
        assert server.link == f"{server.url}/#token={server.token}"
    hidden_flag = subprocess.run([sys.executable, "-m", "codeact", "batch", "--json", "--help"])
    assert hidden_flag.returncode == 0
    agent = codeact.Agent(critic=False)
    with agent.session() as session:
        assert [info.id for info in agent.sessions()] == [session.id]


@pytest.mark.parametrize(
    ("changed", "broken"),
    [
        (lambda code, inputs=(), more=None: None, None),
        (lambda code="", inputs=(): None, None),
        (lambda code: None, "gone: codeact.assess(inputs) by name"),
        (lambda code, *, inputs=(): None, "gone: codeact.assess(inputs) at position 2"),
        (lambda code, inputs: None, "new: codeact.assess() requires inputs"),
    ],
)
def test_the_comparison_tells_growth_from_narrowing(monkeypatch, changed, broken):
    monkeypatch.setattr(codeact, "assess", changed)
    released = {line for line in RELEASED if line.startswith("codeact.assess")}
    found = interface.breaks(released, set(interface.python_names()))
    assert broken in found if broken else not found
