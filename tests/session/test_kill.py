"""`kill -9` at points along a step: every cell counts once, and no call of a tool is made twice."""

import signal

import pytest

from codeact import Agent, Policy
from codeact.testing import ScriptedModel
from tests.scripting import py, python, value

REPLIES = [
    py("runs = ['first']"),
    py("runs.append('second')\nsend()\nopen('out.txt', 'a').write('once')"),
    "Done.",
]
VICTIM = """
    import os, pkgutil, sys
    from pathlib import Path
    from tests.session.test_kill import make_agent

    folder, when, target, nth = sys.argv[1:]
    place, name = target.rsplit('.', 1)
    owner, calls = pkgutil.resolve_name(place), []
    real = getattr(owner, name)

    def dying(*given, **named):
        calls.append(1)
        if len(calls) != int(nth):
            return real(*given, **named)
        if when == 'after':
            real(*given, **named)
        os.kill(os.getpid(), 9)

    setattr(owner, name, dying)
    session = make_agent(Path(folder)).session(folder=folder)
    session.approve(session.run('Go').pending.id)
"""


def make_agent(folder):
    def send() -> None:
        with open(folder.parent / "sent", "a") as file:
            file.write("x")

    def reply(messages):
        return REPLIES[sum(message.type == "ai" for message in messages)]

    policy = Policy(ask_tools=["send"], allow=["tool"])
    return Agent(ScriptedModel([reply] * 3), tools=[send], policy=policy, critic=False)


@pytest.mark.parametrize(
    "point",
    [
        "after codeact.store.blobs.SessionBlobs.put 1",
        "before codeact.store.audit.record 1",
        "after codeact.gate.inbox.Inbox.file 1",
        "after codeact.gate.inbox.Inbox.decide 1",
        "after codeact.gate.tool_journal.call_tool 1",
        "after codeact.workspace.workspace.Workspace.keep 2",
        "before codeact.workspace.host_files.HostFolder.publish 1",
        "after codeact.workspace.host_files.HostFolder.publish 1",
        "before codeact.store.folder_records.SwitchJournal.clear 1",
    ],
)
def test_a_killed_session_goes_on(tmp_path, point):
    folder = tmp_path / "folder"
    folder.mkdir()
    assert python(VICTIM, folder, *point.split()).wait() == -signal.SIGKILL
    agent = make_agent(folder)
    with agent.open(agent.sessions()[0].id) as session:
        result = session.wait(0)
        if result.pending:
            result = session.approve(result.pending.id)
        assert (result.answer, len(result.cells), (tmp_path / "sent").read_text()) == ("Done.", 2, "x")
        written = {file.name: file.read_text() for file in folder.iterdir()}
        if "call_tool" in point:
            assert "unknown" in result.cells[1].error.message and written == {}
        else:
            assert written == {"out.txt": "once"}
        assert value(session, "runs") == "['first', 'second']"
        assert [entry.event for entry in session.audit()].count("decided") == 1
