import os
from pathlib import Path

import pytest

from codeact.errors import UsageError
from codeact.settings import Settings

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def config(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("CODEACT_"):
            monkeypatch.delenv(name)
    monkeypatch.setattr("codeact.settings.config_path", lambda: tmp_path / "config.toml")
    return tmp_path / "config.toml"


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    assert Settings().model == "qwen3:4b-instruct"
    config.write_text('model = "file"\nsteps = 4\nhome = "~/会话"', encoding="utf-8-sig")
    monkeypatch.setenv("CODEACT_STEPS", "")
    assert (Settings().model, Settings().steps, Settings().home) == ("file", 4, Path.home() / "会话")
    monkeypatch.setenv("CODEACT_MODEL", "variable")
    assert Settings(model=None).model == "variable"
    assert Settings(model="flag").model == "flag"


def test_lists_are_written_with_commas(config, monkeypatch):
    config.write_text('deny = ["network"]')
    monkeypatch.setenv("CODEACT_ALLOW", "delete, shell")
    assert (Settings().allow, Settings().deny) == (("delete", "shell"), ("network",))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"model = ", "Cannot read"),
        (b"\xff", "Cannot read"),
        (b"modle = 'x'", "'modle'. Did you mean 'model'"),
        (b"mcp-config = 'x'", "Did you mean 'mcp_servers'"),
        (b"colour = 'x'", "'colour'. Remove it"),
        (b"steps = 0", "steps"),
    ],
)
def test_a_broken_file_is_named(config, content, cause):
    config.write_bytes(content)
    with pytest.raises(UsageError, match=cause) as raised:
        Settings()
    assert str(config) in str(raised.value)


@pytest.mark.parametrize(("name", "value"), [("context", "big"), ("timeout", "nan"), ("temperature", "-1")])
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"CODEACT_{name.upper()}", value)
    with pytest.raises(UsageError, match=name):
        Settings()
