"""What the host says about a cell or a file reaches the reader in their language, with names unchanged."""

import pytest

from codeact import Agent, Policy, Sandbox
from codeact.credentials import redact
from codeact.language import translate
from codeact.messages import Message, to_data
from codeact.runtime.sources import scan
from codeact.testing import ScriptedModel
from codeact.text import one_line


@pytest.fixture(autouse=True)
def chinese(monkeypatch):
    monkeypatch.setenv("CODEACT_LANG", "zh")


def test_a_lost_kernel_is_reported_in_the_readers_language():
    with Sandbox() as box:
        cell = box.run("import os\nos._exit(3)")
    assert cell.error.message.endswith("The kernel was replaced, so its variables are gone.")
    shown = translate(cell.error.message)
    assert shown.startswith("内核崩溃了") and shown.endswith("内核已被替换，其中的变量已丢失。")


@pytest.mark.quick
def test_a_note_with_an_escaped_name_is_still_translated(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (folder / "Q1. Final\n.txt").symlink_to("elsewhere")
    [note] = scan(folder).notes()
    assert note == "These were left out of the session: Q1. Final\\n.txt (a link)."
    assert translate(note).startswith("以下内容未加入会话：Q1. Final\\n.txt（")
    assert "link" not in translate(note)


@pytest.mark.quick
def test_a_secret_is_removed_from_a_message_and_its_values():
    message = Message("Cannot read {path}: {reason}.", path="a", reason="hunter22", unused="hunter22")
    hidden = redact(message, ["hunter22"])
    assert translate(hidden) == "无法读取 a：***。"
    assert "hunter22" not in str(to_data(hidden))
    assert translate(redact(message, ["a: hunter22"])) == "Cannot read ***."
    assert translate(one_line(Message("Two\nlines"))) == "Two\\nlines"


def test_the_audit_log_is_translated_and_its_json_is_english():
    with Agent(ScriptedModel([]), policy=Policy(allow=["process"])).session() as session:
        session.execute("import os\nos.system('true')\nos._exit(3)")
        entry = session.audit()[-1]
        error = session.execute("import os\nos._exit(3)").cells[-1].error
    assert entry.model_dump(mode="json")["detail"] == "crashed"
    assert entry.findings[0].startswith("process: ")
    assert translate(entry.detail) == "崩溃" and "process" not in translate(entry.findings[0])
    # A session restores its variables, so the error does not say that they are gone.
    assert error.message == "The kernel crashed (exit code 3)."
