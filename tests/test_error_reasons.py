"""The reasons that the system and validators give reach the reader as messages."""

import errno
import os

import pytest
from pydantic import field_validator

from codeact import UsageError
from codeact.errors import os_reason
from codeact.language import translate
from codeact.messages import Message, text_of
from codeact.values import Options


def test_a_common_system_error_is_translated_and_others_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("CODEACT_LANG", "zh")
    with pytest.raises(OSError) as missing:
        (tmp_path / "missing").read_bytes()
    assert os_reason(missing.value) == "No such file or directory"
    assert translate(os_reason(missing.value)) == "没有这个文件或文件夹"
    assert os_reason(OSError(errno.EXDEV, os.strerror(errno.EXDEV))) == os.strerror(errno.EXDEV)
    assert os_reason(OSError(errno.EPERM, "the handshake failed")) == "the handshake failed"
    assert os_reason(TimeoutError("timed out")) == "timed out"


def test_a_validators_message_is_translated(monkeypatch):
    class Choice(Options):
        name: str

        @field_validator("name")
        @classmethod
        def _refuse(cls, name):
            raise ValueError(Message("Permission denied"))

    monkeypatch.setenv("CODEACT_LANG", "zh")
    with pytest.raises(UsageError, match=r"^Choice: name: Permission denied$") as refused:
        Choice(name="a")
    assert translate(text_of(refused.value)) == "Choice：name：没有权限"
