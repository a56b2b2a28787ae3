"""A message is English text to a program, and keeps its id and values for a reader."""

import pickle

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from codeact import UsageError
from codeact.language import translate
from codeact.messages import Message, Text, from_data, joined, plural, text_of, to_data
from codeact.store.log import dump, parse
from codeact.text import listed
from codeact.values import Value
from sandbox import messages as in_sandbox


class Note(Value):
    text: Text


@pytest.fixture
def chinese(monkeypatch):
    monkeypatch.setenv("CODEACT_LANG", "zh")


def test_a_message_is_its_english_text():
    assert (
        Message("Cannot read {path!r}: {size:,} {unknown}.", path="a", size=1200)
        == "Cannot read 'a': 1,200 {unknown}."
    )
    assert [plural("{count} row", "{count:,} rows", n) for n in (1, 2000)] == ["1 row", "2,000 rows"]
    assert joined([Message("One."), "", None, "Two."]) == "One. Two."
    assert Note(text=Message("Saved {path}.", path="a")).model_dump_json() == '{"text":"Saved a."}'


@given(
    st.text(st.characters(codec="utf-8"))
    | st.sampled_from(["{names}", "{count}", "{names} and {count:,} more"])
)
def test_a_value_is_never_translated_or_filled_in(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CODEACT_LANG", "zh")
        message = Message("{names} and {count:,} more", names=text, count=2)
        stored = parse(Note, dump(Note(text=message))).text
        assert (stored, translate(stored)) == (f"{text} and 2 more", f"{text}（另有 2 个）")
        assert translate(text) == text


def test_a_message_survives_an_exception_and_pickling(chinese):
    error = pickle.loads(pickle.dumps(UsageError(listed(["a", "b", "c"], 1))))
    assert (str(error), translate(text_of(error))) == ("a and 2 more", "a（另有 2 个）")


def test_the_container_and_the_host_write_a_message_alike():
    def example(Message, plural, joined):
        rows = plural("{count} row", "{count:,} rows", 2000)
        return joined([Message("{name!r} has {rows}.", name="Q1. Final", rows=rows), "", "plain"], "\n")

    sent = example(in_sandbox.Message, in_sandbox.plural, in_sandbox.joined)
    received = from_data(in_sandbox.to_data(sent))
    assert sent == received == "'Q1. Final' has 2,000 rows.\nplain"
    assert to_data(received) == to_data(example(Message, plural, joined))


@pytest.mark.parametrize(
    "data",
    [
        7,
        {"values": {}},
        {"id": "{a}{a}", "values": {"a": "x"}},
        {"id": "", "parts": ["a", "b"]},
        {"id": "", "parts": ["a", "b"], "values": {"separator": "x" * 1000}},
        {"id": "{a}", "plural": ["{a}{a}", 2], "values": {"a": "x"}},
    ],
)
def test_data_that_is_not_a_message_is_refused(data):
    with pytest.raises(ValueError, match="neither text nor a message"):
        from_data(data)


def test_errors_and_dumps_are_plain_strings_for_libraries_that_accept_no_subclass():
    message = Message("Saved {path}.", path="a")
    plain = [str(UsageError(message)), str(message), Note(text=message).model_dump()]
    assert yaml.safe_load(yaml.safe_dump(plain)) == ["Saved a.", "Saved a.", {"text": "Saved a."}]
