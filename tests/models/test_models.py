"""`Model` over chat model objects, `ScriptedModel`, and reading JSON."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypedDict

import pytest
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel, ParrotFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.config import get_stream_writer
from langgraph.graph import START, StateGraph
from pydantic import BaseModel, Field

from codeact.errors import ModelError, UsageError
from codeact.models.model import Cancelled, Model, NoToolCalling, describe_schema, estimate_tokens, read_json
from codeact.testing import ScriptedModel

pytestmark = pytest.mark.quick

HELLO = [HumanMessage("Hello there")]
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {}}}]


class Review(BaseModel):
    verdict: Literal["pass", "fail"]
    score: float = Field(default=0, ge=0, le=1)
    parts: list["Review"] = []
    note: str | None = Field(default=None, description="why")


@pytest.mark.parametrize(
    "chat",
    [
        FakeListChatModel(responses=["Hello there"]),
        GenericFakeChatModel(messages=iter(["Hello there"])),
        ParrotFakeChatModel(),
        ScriptedModel([lambda messages: messages[-1].text]),
    ],
    ids=lambda chat: type(chat).__name__,
)
def test_any_chat_model_works_and_its_usage_is_estimated(chat):
    model, pieces = Model(chat), []
    reply = model.ask(HELLO, on_token=pieces.append, schema=Review)
    assert reply.text == "".join(pieces) == "Hello there"
    assert reply.usage.prompt_tokens > reply.usage.output_tokens > 0
    assert (model.name, model.supports_tools, model.supports_images) == (None, False, False)
    with pytest.raises(NoToolCalling):
        model.ask(HELLO, tools=TOOLS)


@pytest.mark.parametrize("spec", ["", "openai:", 7, object()])
def test_what_is_no_model_is_refused(spec):
    with pytest.raises(UsageError, match="A model is"):
        Model(spec)


def test_making_a_model_imports_no_client():
    code = "import codeact.tools; from codeact.models.model import Model; Model('m'), Model('openai:m')\n"
    code += "import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"langchain_core", "langgraph", "langsmith", "httpx", "ollama", "openai"} & set(loaded)


def test_a_script_is_used_one_reply_a_try_and_then_runs_out():
    chat = ScriptedModel(["", ConnectionResetError(), "at last", RuntimeError("broken")])
    model = Model(chat)
    assert model.ask(HELLO).text == "at last"
    with pytest.raises(ModelError, match="broken"):
        model.ask(HELLO)
    with pytest.raises(ModelError, match="ran out of replies"):
        model.ask(HELLO)
    assert len(chat.calls) == 5
    assert chat.calls[0] == HELLO


def test_a_script_with_tool_calls_has_tool_calling():
    reply = AIMessage(
        "",
        tool_calls=[{"id": "1", "name": "add", "args": {"a": 1}}],
        invalid_tool_calls=[{"id": "2", "name": "add", "args": "{a:", "error": None}],
    )
    model = Model(ScriptedModel([reply]))
    assert model.supports_tools
    good, bad = model.ask(HELLO, tools=TOOLS).tool_calls
    assert (good.id, good.args, good.problem) == ("1", {"a": 1}, None)
    assert "JSON" in bad.problem


def test_threads_share_a_script_and_the_slots():
    model = Model(ScriptedModel(map(str, range(40))))
    model.slots = threading.BoundedSemaphore(2)
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(lambda _: int(model.ask(HELLO).text), range(40))) == list(range(40))


def test_waiting_for_a_slot_is_cancellable_and_reported():
    chat = ScriptedModel(["served"])
    model = Model(chat)
    model.slots = threading.Semaphore(0)
    with pytest.raises(Cancelled):
        model.ask(HELLO, cancelled=iter([False, False, True]).__next__)
    assert chat.calls == []
    threading.Timer(0.1, model.slots.release).start()
    assert model.ask(HELLO).queued > 0
    assert model.slots.acquire(blocking=False)


def test_an_error_in_the_callers_callback_stays_the_callers():
    with pytest.raises(ZeroDivisionError):
        Model(ScriptedModel(["a b"])).ask(HELLO, on_token=lambda _: 1 / 0)


def test_inside_a_graph_tokens_go_only_where_they_are_sent():
    class State(TypedDict):
        text: str

    def think(state):
        return {
            "text": Model(ScriptedModel(["a b"])).ask(HELLO, on_token=lambda t: get_stream_writer()(t)).text
        }

    graph = StateGraph(State).add_node(think).add_edge(START, "think").compile()
    assert list(graph.stream({"text": ""}, stream_mode=["messages", "custom"])) == [
        ("custom", "a "),
        ("custom", "b"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '{"verdict": "fail"}',
        'Here it is:\n```json\n{"verdict": "fail",}\n```\nThat\'s all [1].',
        '<think>{"verdict": "pass"}</think>{"verdict": "fail"}',
        '{"verdict": "pass"}\n</think>\n{"verdict": "fail"}',
        "{'verdict': 'fail', 'note': None}",
        '{verdict: "fail" // since it broke\n}',
        '结果：{"verdict"："fail"，"score"：0}',
        'A stray { and then {"verdict": "fail", "note": "a } and\na </think>"}',
        """So: {"verdict": "fail", "note": "it prints </think> {'verdict': 'pass'}"}""",
        '{"{"verdict": "fail"}',
        '{"verdict": "fail"} Again: {"verdict": "fail"}',
    ],
)
def test_json_is_read_however_it_is_wrapped(text):
    assert read_json(Review, text).verdict == "fail"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("pass", "no complete JSON"),
        ('{"verdict": "maybe"}', "verdict: Input should be"),
        ('{"verdict": "fail", "parts": [{"verdict": "pass"}', "no complete JSON"),
        ('The cell prints {"verdict": "pass"}, but {"verdict": "fail"}', "several different"),
        pytest.param("[" * 50_000, "no complete JSON", id="deep"),
    ],
)
def test_doubtful_json_is_refused(text, reason):
    with pytest.raises(ValueError, match=reason):
        read_json(Review, text)


def test_a_schema_is_described_in_one_line():
    assert describe_schema(Review) == (
        '{"verdict": "pass"|"fail", "score"?: number 0..1, "parts"?: [Review], "note"?: string|null (why)}'
    )


def test_digits_and_chinese_cost_more_than_english():
    assert estimate_tokens("") == 0
    assert estimate_tokens("1234567890") >= 10
    assert estimate_tokens("各地区销售额合计") >= 8
    assert 9 <= estimate_tokens("The quick brown fox jumps over the lazy dog") <= 14
