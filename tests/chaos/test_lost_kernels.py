"""Whenever a session's kernel is killed, later cells never run or commit without the session's variables."""

import pytest

from codeact import Sandbox
from codeact.runtime.blobs import ScratchBlobs
from codeact.runtime.connection import SandboxConnection
from tests.chaos.faults import kill_kernel
from tests.scripting import py, scripted, value


@pytest.fixture
def kill_before(monkeypatch):
    """Kills the kernel just before the next request of a kind is sent. Returns a list that says whether it did."""
    order = SandboxConnection.request

    def arrange(doomed):
        hits = []

        def ordering(guest, op, **fields):
            if op == doomed and not hits:
                hits.append(kill_kernel(guest.id))
            order(guest, op, **fields)

        monkeypatch.setattr(SandboxConnection, "request", ordering)
        return hits

    return arrange


def test_a_kernel_killed_just_before_a_cell_or_a_profile_costs_no_variable(kill_before, tmp_path):
    agent, _ = scripted(py("print(x)"), "Done.")
    with agent.session() as session:
        value(session, "x = 41")
        hits = kill_before("run")
        assert session.execute("y = 1").cells[0].status == "crashed"
        assert hits == [True] and value(session, "x") == "41"

        (tmp_path / "a.txt").write_text("text")
        session.add(tmp_path / "a.txt")
        hits = kill_before("inspect")
        assert session.run("Print x.").cells[0].stdout == "41\n"
        assert hits == [True]


def test_a_kernel_killed_while_it_loads_costs_no_variable():
    hits = []

    class Killing(ScratchBlobs):
        def get(self, digest):
            if not hits:
                hits.append(kill_kernel(box.container_id))
            return super().get(digest)

    with Sandbox(blobs=Killing()) as box:
        box.run("x = 41")
        assert box.restore(box.snapshot()) == []
        assert hits == [True] and box.run("x").value == "41"
