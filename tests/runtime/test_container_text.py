"""A container may send messages wherever it sends text for a person, within the same limits."""

import json

import pytest
from pydantic import ValidationError

from codeact.language import translate
from codeact.runtime.channel import FRAME
from codeact.runtime.snapshot import Namespace
from codeact.store.log import dump, parse

DENIED = {"id": "Permission denied"}


def done(**fields):
    return FRAME.validate_json(json.dumps({"kind": "done", "turn": 1, **fields}))


def test_a_containers_message_is_translated_and_stored(monkeypatch):
    monkeypatch.setenv("CODEACT_LANG", "zh")
    frame = done(problem=DENIED, detail=DENIED, notes=[DENIED], warnings=[DENIED], left_out=[DENIED])
    stored = parse(Namespace, dump(Namespace.model_validate({"skipped": {"x": DENIED}})))
    texts = [frame.problem, frame.detail, *frame.notes, *frame.warnings, *frame.left_out, stored.skipped["x"]]
    assert [(text, translate(text)) for text in texts] == [("Permission denied", "没有权限")] * 6
    assert stored.model_dump(mode="json")["skipped"] == {"x": "Permission denied"}


@pytest.mark.parametrize(
    "text",
    [
        "x" * 5000,
        {"id": "{a}", "values": {"a": "x" * 5000}},
        {"id": "a", "values": {"unused": "x" * 50_000}},
        7,
    ],
    ids=["plain", "message", "unused value", "number"],
)
def test_text_that_is_too_long_or_malformed_is_refused(text):
    for fields in ({"problem": text}, {"notes": [text]}, {"warnings": [text]}):
        with pytest.raises(ValidationError):
            done(**fields)
    with pytest.raises(ValidationError):
        Namespace.model_validate({"skipped": {"x": text}})
