"""The backend, under deepagents' own file operations and agent."""

import pytest
from deepagents import create_deep_agent
from deepagents.backends import CompositeBackend
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from codeact.integrations.deepagents import SandboxBackend
from codeact.testing import ScriptedModel


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    (folder / "notes.txt").write_text("mine\n")
    with SandboxBackend.start(folder=folder, wait=0, home=tmp_path_factory.mktemp("store")) as backend:
        yield backend


def test_commands_run_unasked(backend):
    ran = backend.execute('echo 华东 > own; cat own -; rm own\necho "it\'s" >&2; exit 3')
    assert (ran.output, ran.exit_code) == ("华东\nit's\n", 3)
    assert backend.execute(f"echo {'x' * 200_000} | wc -c").output == "200001\n"
    assert backend.execute("sleep 1000", timeout=1).exit_code == 124
    assert backend.execute("yes | head -c 1500000").truncated


def test_file_operations(backend):
    path = "/workspace/a/表.txt"
    assert backend.write(path, "one\r\ntwo\r\n").path == path
    assert backend.edit(path, "one\ntwo", "1\n2").occurrences == 1
    assert "not found" in backend.edit(path, "three", "3").error
    assert (backend.session.folder / "a/表.txt").read_bytes() == b"1\r\n2\r\n"
    assert backend.read(path).file_data["content"].split() == ["1", "2"]
    assert [entry["path"] for entry in backend.ls("/workspace/a").entries] == [path]
    assert [match["path"] for match in backend.glob("**/表*", "/workspace").matches] == [path]
    assert [match["line"] for match in backend.grep("2", "/workspace/a").matches] == [2]
    assert backend.delete(path).path == path
    sent = backend.upload_files([(name, b"\0\xff") for name in ("b.bin", "/tmp/b", "a", "/etc/b", "")])
    assert [bool(file.error) for file in sent] == [False, False, True, True, True]
    got = backend.download_files(["/workspace/b.bin", "/tmp/b", "a", path])
    assert [file.content or file.error for file in got] == [
        b"\0\xff",
        b"\0\xff",
        "is_directory",
        "file_not_found",
    ]


def test_no_command_changes_an_input_unasked(backend):
    ran = backend.execute("sed -i s/mine/theirs/ notes.txt")
    assert ran.exit_code == 126 and "nobody answered" in ran.output
    assert backend.execute("cat notes.txt").output == (backend.session.folder / "notes.txt").read_text()
    assert "theirs" not in backend.execute("cat notes.txt").output


def test_in_a_deep_agent_a_change_to_an_input_is_an_interrupt(backend):
    notes, thread = backend.session.folder / "notes.txt", {"configurable": {"thread_id": "1"}}
    calls = [
        ("execute", {"command": "seq 60000"}),
        ("execute", {"command": "rm notes.txt"}),
        ("edit_file", {"file_path": "/workspace/notes.txt", "old_string": "mine", "new_string": "ours"}),
    ]
    script = [
        AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"c{i}"}]) for i, (n, a) in enumerate(calls)
    ]
    whole = CompositeBackend(backend, {}, artifacts_root="/workspace/.codeact")
    graph = create_deep_agent(ScriptedModel([*script, "Done."]), backend=whole, checkpointer=InMemorySaver())

    def card(given):
        [waiting] = graph.invoke(given, thread)["__interrupt__"]
        return waiting.value["action_requests"][0]["description"]

    assert "deleted notes.txt" in card({"messages": ["Go"]})
    assert "+ours" in card(Command(resume={"decisions": [{"type": "reject"}]}))
    assert notes.read_text() == "mine\n"
    messages = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)["messages"]
    assert (messages[-1].text, notes.read_text()) == ("Done.", "ours\n")
    assert "rejected" in messages[4].text
    assert backend.execute("tail -qn 3 .codeact/large_tool_results/*").output.count("60000") == 1
