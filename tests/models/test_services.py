"""Each hosted service's contract, against a mock server that refuses what the real one refuses."""

import os
import time
from email.utils import formatdate

import pytest
from langchain_core.messages import HumanMessage
from pydantic import BaseModel

from codeact import Agent
from codeact.errors import ModelError
from codeact.models.model import Cancelled, Model
from tests.mock_ollama import MockOllama, Turn
from tests.models import refusals

HELLO = [HumanMessage("Hello")]
# The model, the path on the mock server, and its rules. A service is known by a part of its address.
SERVICES = {
    "openai": ("openai:o4-mini", "/v1", refusals.openai),
    "openai responses": ("openai:gpt-5.6-sol", "/v1", refusals.openai),
    "deepseek": ("deepseek:deepseek-v4-flash", "/v1", refusals.deepseek),
    "deepseek as openai": ("openai:deepseek-v4-pro", "/v1//api.deepseek.com", refusals.deepseek),
    "tongyi": ("openai:qwen-plus", "/v1/dashscope.aliyuncs.com", refusals.tongyi),
    "anthropic": ("anthropic:claude-sonnet-5-6", "", refusals.anthropic),
    "anthropic with a budget": ("anthropic:claude-haiku-4-5", "", refusals.anthropic),
}
every_service = pytest.mark.parametrize("service", SERVICES)


class Verdict(BaseModel):
    safe: bool


@pytest.fixture
def hosted(ollama, monkeypatch):
    """Starts a service's mock, which is treated as if it were on another machine."""
    monkeypatch.setattr("codeact.models.services.is_loopback", lambda url: False)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name in ("OPENAI", "DEEPSEEK", "ANTHROPIC"):
        monkeypatch.setenv(f"{name}_API_KEY", "a key")

    def serve(service, *turns, thinking=None):
        spec, path, refusal = SERVICES[service]
        return ollama(*turns, spec=spec, path=path, refusal=refusal, thinking=thinking)

    return serve


@every_service
@pytest.mark.parametrize("thinking", [None, True, False])
def test_no_field_is_sent_that_the_service_refuses(hosted, service, thinking):
    model, server = hosted(service, "你好 there", '{"safe": true}', "again", thinking=thinking)
    reply = model.ask(HELLO)
    assert (reply.text, reply.cut_off, reply.usage.prompt_tokens) == ("你好 there", False, 20)
    assert model.ask_for(Verdict, [HumanMessage("Reply with JSON.")])[0] == Verdict(safe=True)
    assert model.sampled().ask(HELLO).text == "again"
    assert len(server.requests) == 3
    assert not any("temperature" in chat for chat in server.chats)


@every_service
def test_a_turn_of_tool_calls_goes_back_as_the_service_wants_it(hosted, service):
    call = Turn(thinking="I multiply.", tool_calls=[("run_python", {"code": "print(6 * 7)"})])
    _, server = hosted(service, call, Turn("It is 42.", thinking="Done."))
    spec, path, _ = SERVICES[service]
    result = Agent(spec, base_url=server.url + path, mode="react", thinking=True).run("What is 6 times 7?")
    assert (result.answer, result.cells[0].text, len(server.requests)) == ("It is 42.", "42\n", 2)
    assert ("I multiply." in str(server.chats[1])) == service.startswith(("deepseek", "anthropic"))


@pytest.mark.parametrize(
    ("service", "field", "on", "off"),
    [
        ("deepseek", "thinking", {"type": "enabled"}, {"type": "disabled"}),
        ("deepseek as openai", "thinking", {"type": "enabled"}, {"type": "disabled"}),
        ("tongyi", "enable_thinking", True, False),
        ("openai responses", "reasoning", {"effort": "medium"}, {"effort": "none"}),
        ("anthropic", "thinking", {"type": "adaptive"}, None),
        ("anthropic", "output_config", None, {"effort": "low"}),
        ("anthropic with a budget", "thinking", {"type": "enabled", "budget_tokens": 4096}, None),
    ],
)
def test_the_switch_for_thinking_is_the_services_own(hosted, service, field, on, off):
    for thinking, sent in ((True, on), (False, off), (None, None)):
        model, server = hosted(service, "Hi", thinking=thinking)
        model.ask(HELLO)
        assert server.chats[0].get(field) == sent


@pytest.mark.parametrize(
    ("service", "reason"),
    [
        ("openai", "length"),
        ("openai", "content_filter"),
        ("openai responses", "max_output_tokens"),
        ("deepseek", "insufficient_system_resource"),
        ("anthropic", "max_tokens"),
        ("anthropic", "refusal"),
        ("anthropic", "model_context_window_exceeded"),
    ],
)
def test_any_other_ending_than_a_normal_one_is_a_cut(hosted, service, reason):
    assert hosted(service, Turn("half a", reason=reason))[0].ask(HELLO).cut_by == reason


@every_service
def test_json_that_is_cut_is_asked_for_again(hosted, service):
    model, _ = hosted(service, Turn('{"safe": tr', reason="length"), '{"safe": false}')
    assert model.ask_for(Verdict, [HumanMessage("Reply with JSON.")])[0] == Verdict(safe=False)


@every_service
def test_a_stream_that_ends_early_is_tried_again(hosted, service):
    # Anthropic's last event says nothing, so its stream has to break.
    ending = "cut" if service.startswith("anthropic") else "early"
    assert hosted(service, Turn("half a ", ending=ending), "whole")[0].ask(HELLO).text == "whole"


@every_service
@pytest.mark.parametrize("status", [400, 401, 402, 403, 404])
def test_the_servers_reason_for_a_refusal_is_passed_on(hosted, service, status):
    model, server = hosted(service, Turn(status=status, error="Country not supported"))
    with pytest.raises(ModelError, match="Country not supported"):
        model.ask(HELLO)
    assert len(server.chats) == 1


@pytest.mark.parametrize("service", ["openai", "deepseek", "anthropic"])
def test_a_wait_that_the_server_asks_for_is_shown_and_kept(hosted, service):
    times, said = [], []

    def timed(turn):
        return lambda body: times.append(time.monotonic()) or turn

    model, _ = hosted(service, timed(Turn(status=429, error="slow", retry_after="1")), timed("Hi"))
    assert model.ask(HELLO, on_status=said.append).text == "Hi"
    assert times[1] - times[0] >= 1
    assert said == ["The model's server asks for a wait of 1 s"]


def test_a_wait_can_be_cancelled_and_a_long_one_is_an_error(hosted):
    later = formatdate(time.time() + 3600, usegmt=True)
    model, _ = hosted(
        "openai", *(Turn(status=429, error="slow", retry_after=wait) for wait in ("100", later))
    )
    said = []
    with pytest.raises(Cancelled):
        model.ask(HELLO, on_status=said.append, cancelled=lambda: bool(said))
    with pytest.raises(ModelError, match=r"slow.* a wait of 3\d\d\d s"):
        model.ask(HELLO)


@pytest.mark.parametrize(
    ("service", "field"),
    [
        ("openai", "max_completion_tokens"),
        ("openai responses", "max_output_tokens"),
        ("deepseek", "max_tokens"),
        ("anthropic", "max_tokens"),
    ],
)
def test_the_remedy_for_reasoning_that_fills_the_reply_works(hosted, monkeypatch, service, field):
    reason = {"openai responses": "max_output_tokens", "anthropic": "max_tokens"}.get(service, "length")
    with pytest.raises(ModelError, match="Raise CODEACT_REPLY_TOKENS"):
        hosted(service, *[Turn(thinking="hm", reason=reason)] * 3)[0].ask(HELLO)
    monkeypatch.setenv("CODEACT_REPLY_TOKENS", "40000")
    model, server = hosted(service, "Hi")
    model.ask(HELLO)
    assert server.chats[0][field] == 40000


@pytest.mark.parametrize("name", ["openai", "deepseek", "anthropic"])
def test_a_missing_key_is_named_before_any_call(name):
    with pytest.raises(ModelError, match=f"Set {name.upper()}_API_KEY"):
        Model(f"{name}:m").supports_tools  # noqa: B018


def test_a_server_that_refuses_a_schema_is_asked_without_from_then_on():
    def refusal(path, body):
        return "response_format" in body and "unknown field"

    with MockOllama(['{"safe": true}'] * 2, refusal=refusal) as server:
        model = Model("openai:m", base_url=f"{server.url}/v1")
        assert [model.ask_for(Verdict, HELLO)[0] for _ in range(2)] == [Verdict(safe=True)] * 2
    assert ["response_format" in body for _, body in server.requests] == [True, False, False]


@pytest.mark.parametrize("refused", [False, True])
def test_a_plan_is_constrained_where_the_server_can_do_that(refused):
    turns = ['{"steps": ["Greet"]}', "Greeted.", "Hello."]
    with MockOllama(turns, refusal=lambda _, body: refused and "response_format" in body and "no") as server:
        result = Agent("openai:m", base_url=f"{server.url}/v1", mode="plan").run("Be polite")
    assert result.details["steps"] == [{"step": "Greet", "result": "Greeted."}]
    assert server.requests[0][1]["response_format"]["json_schema"]["schema"]["required"] == ["steps"]
