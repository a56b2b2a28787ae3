"""`Model` against servers that misbehave as real ones do."""

import socket
import threading

import pytest
from langchain_core.messages import HumanMessage
from langchain_ollama import ChatOllama
from pydantic import BaseModel

from codeact.errors import ModelError, UsageError
from codeact.models.model import (
    Cancelled,
    Model,
    NoToolCalling,
    PromptTooLong,
    Usage,
    check_model,
    ollama_url,
)
from codeact.models.parsing.replies import has_begun_inventing, parse_reply
from tests.mock_ollama import Turn

pytestmark = pytest.mark.quick

HELLO = [HumanMessage("Hello")]
PARAMETERS = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOLS = [
    {"type": "function", "function": {"name": "write", "description": "Write.", "parameters": PARAMETERS}}
]


class Verdict(BaseModel):
    safe: bool


@pytest.fixture(params=[("m", ""), ("openai:m", "/v1")], ids=["ollama", "openai"])
def either(request, ollama):
    spec, path = request.param
    return lambda *turns, **options: ollama(*turns, spec=spec, path=path, **options)


@pytest.fixture
def refusing_url():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def readers():
    return {thread for thread in threading.enumerate() if thread.name == "codeact-model"}


def test_a_reply_streams_and_is_counted(either):
    model, server = either(Turn("你好 there, friend", reason="length"))
    assert server.requests == []
    pieces = []
    reply = model.ask(HELLO, on_token=pieces.append)
    assert pieces == ["你好 ", "there, ", "friend"]
    assert (reply.text, reply.cut_off) == ("你好 there, friend", True)
    assert reply.usage == Usage(prompt_tokens=20, output_tokens=3, calls=1)


@pytest.mark.parametrize(("own", "sent"), [(32768, 8192), (2048, 2048)])
def test_ollama_always_gets_its_limits(ollama, own, sent):
    model, server = ollama("a", "b", "c", window=own)
    model.ask(HELLO)
    model.ask(HELLO, tools=TOOLS)
    model.ask(HELLO, schema=Verdict)
    assert (model.window, model.reply_tokens) == (sent, sent // 4)
    for chat in server.chats:
        limits = {"num_ctx": sent, "num_predict": sent // 4}
        assert chat["options"] == {**limits, "temperature": 0, "repeat_penalty": 1}
        assert chat["truncate"] is False
    assert [chat.get("format") for chat in server.chats] == [None, None, Verdict.model_json_schema()]


def test_the_callers_chat_ollama_gains_only_the_limits_it_lacks(ollama):
    _, server = ollama("a")
    own = ChatOllama(
        model="m", base_url=server.url, num_predict=99, seed=7, client_kwargs={"trust_env": False}
    )
    Model(own).ask(HELLO)
    assert server.chats[0]["options"] == {"num_ctx": 8192, "num_predict": 99, "seed": 7}
    assert own.num_ctx is None


def test_an_openai_server_gets_a_length_limit(ollama):
    model, server = ollama("a", spec="openai:deepseek-chat", path="/v1")
    model.ask(HELLO)
    assert (server.chats[0]["model"], server.chats[0]["max_tokens"]) == ("deepseek-chat", model.reply_tokens)


def test_capabilities_come_from_the_server(ollama):
    model, _ = ollama(capabilities=["completion", "vision"])
    assert (model.supports_tools, model.supports_images) == (False, True)
    model, _ = ollama()
    assert (model.supports_tools, model.supports_images) == (True, False)


def test_tool_arguments_arrive_exactly(either):
    texts = ['{"a":  1}', "['汉']", "plain"]
    model, _ = either(Turn(tool_calls=[("write", {"text": text}) for text in texts]))
    calls = model.ask(HELLO, tools=TOOLS).tool_calls
    assert [(call.name, call.args, call.problem) for call in calls] == [
        ("write", {"text": t}, None) for t in texts
    ]
    assert len({call.id for call in calls}) == 3


def test_arguments_cut_short_are_not_completed(ollama):
    model, _ = ollama(
        Turn(tool_calls=[("write", '{"text": "half')], reason="length"), spec="openai:m", path="/v1"
    )
    (call,) = model.ask(HELLO, tools=TOOLS).tool_calls
    assert call.args == {}
    assert "not valid JSON" in call.problem


def test_a_model_listed_with_tools_may_refuse_them(either):
    model, _ = either(Turn(status=400, error="library/m does not support tools"), "in text")
    assert model.supports_tools
    with pytest.raises(NoToolCalling):
        model.ask(HELLO, tools=TOOLS)
    assert not model.supports_tools
    assert model.ask(HELLO).text == "in text"


@pytest.mark.parametrize(
    "turn",
    [
        Turn(status=400, error="the input length exceeds the context length"),
        Turn(status=400, error="request (9000 tokens) exceeds the available context size (4096 tokens)"),
        Turn("invented", prompt_tokens=4096),
        Turn("invented", prompt_tokens=2050),
    ],
)
def test_a_prompt_refused_or_cut_is_too_long(ollama, turn):
    model, server = ollama(turn, window=4096)
    with pytest.raises(PromptTooLong, match="CODEACT_CONTEXT"):
        model.ask([HumanMessage("word " * 5000)])
    assert len(server.chats) == 1


def test_a_low_count_for_a_prompt_that_fits_is_no_cut(ollama):
    model, _ = ollama(Turn("fine", prompt_tokens=12), window=4096)
    assert model.ask([HumanMessage("word " * 3000)]).text == "fine"


@pytest.mark.parametrize(
    "failure",
    [
        Turn(status=500, error="error parsing tool call: raw='the context length'"),
        Turn(status=429, error="slow down"),
        Turn("half a ", ending="cut"),
        Turn("half a ", ending="early"),
        Turn("half a ", error="the runner stopped"),
        Turn(""),
    ],
)
def test_a_passing_failure_is_retried_a_bounded_number_of_times(either, failure):
    model, server = either(*[failure] * 5, "whole")
    with pytest.raises(ModelError, match="3 tries"):
        model.ask(HELLO)
    assert len(server.chats) == 3
    reply = model.ask(HELLO)
    assert (reply.text, reply.usage.calls) == ("whole", 3)


def test_a_refusal_is_not_retried(either):
    model, server = either(Turn(status=400, error="invalid option"))
    with pytest.raises(ModelError, match="invalid option"):
        model.ask(HELLO)
    assert len(server.chats) == 1


@pytest.mark.parametrize("turn", [Turn(thinking="hm", reason="length"), Turn("<think>hm", reason="length")])
def test_reasoning_that_uses_the_whole_budget_is_named(ollama, turn):
    model, server = ollama(turn, turn, turn)
    with pytest.raises(ModelError, match="2048 reply tokens on reasoning"):
        model.ask(HELLO)
    assert "empty" in server.chats[1]["messages"][-1]["content"]


def test_broken_json_is_fed_back_and_the_last_try_has_no_schema(ollama):
    model, server = ollama('{"safe": "perhaps"}', '{"{"', '<think>{"safe": true}</think>{"safe": false}')
    verdict, usage = model.ask_for(Verdict, HELLO)
    assert (verdict, usage.calls) == (Verdict(safe=False), 3)
    assert "safe: Input should be a valid boolean" in server.chats[1]["messages"][-1]["content"]
    assert ["format" in chat for chat in server.chats] == [True, True, False]


def test_a_missing_verdict_is_none(either):
    model, _ = either("", "{}", "It is safe.")
    assert model.ask_for(Verdict, HELLO)[0] is None


def test_a_server_that_fails_on_a_schema_is_asked_without(ollama):
    model, server = ollama(Turn(status=500, error="failed to load vocabulary for format"), '{"safe": true}')
    assert model.ask_for(Verdict, HELLO)[0] == Verdict(safe=True)
    assert "format" not in server.chats[1]


@pytest.mark.parametrize(
    ("setting", "turn"),
    [
        ("CODEACT_MODEL_TIMEOUT", Turn("a", ending="endless")),
        ("CODEACT_MODEL_SILENCE", Turn(ending="silence")),
        ("CODEACT_MODEL_SILENCE", Turn("so far ", ending="silence")),
    ],
)
def test_a_deadline_drops_the_request(either, monkeypatch, setting, turn):
    either("imports the client")[0].ask(HELLO)
    monkeypatch.setenv(setting, "1.5")
    model, server = either(turn)
    with pytest.raises(ModelError, match=setting):
        model.ask(HELLO)
    assert server.disconnected.wait(10)


def test_cancelling_drops_a_silent_request_and_leaves_no_thread(either):
    model, server = either("first", Turn(ending="silence"), "next")
    before = readers()
    model.ask(HELLO)
    with pytest.raises(Cancelled):
        model.ask(HELLO, cancelled=server.waiting.is_set)
    assert server.disconnected.wait(10)
    assert readers() <= before
    assert model.ask(HELLO).text == "next"


def test_a_proxy_is_skipped_for_loopback(either, monkeypatch, refusing_url):
    monkeypatch.setenv("http_proxy", refusing_url)
    monkeypatch.setenv("all_proxy", refusing_url.replace("http", "socks5"))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    model, _ = either("direct")
    assert model.ask(HELLO).text == "direct"


def test_no_ollama_gives_the_fix(refusing_url, monkeypatch):
    with pytest.raises(ModelError, match="`ollama serve`"):
        Model("m", base_url=refusing_url).ask(HELLO)
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    with pytest.raises(ModelError, match="networkingMode=mirrored") as raised:
        check_model("m", refusing_url)
    assert len(str(raised.value).splitlines()) == 2


def test_a_missing_model_gives_the_fix(ollama):
    model, server = ollama(models=["other"])
    check_model("other", server.url)
    for use in (lambda: model.ask(HELLO), lambda: check_model("m", server.url)):
        with pytest.raises(ModelError, match="`ollama pull m`"):
            use()


@pytest.mark.parametrize(
    ("installed", "choice"),
    [
        ([], []),
        (
            ["qwen2.5:7b", "a:1b"],
            ["Or choose an installed model with --model or CODEACT_MODEL: a:1b, qwen2.5:7b."],
        ),
    ],
)
def test_without_the_default_model_the_installed_ones_are_listed(ollama, installed, choice):
    model, server = ollama(spec=None, models=installed)
    for use in (lambda: model.ask(HELLO), lambda: check_model(base_url=server.url)):
        with pytest.raises(ModelError) as raised:
            use()
        pull, *rest = str(raised.value).partition(" The server said")[0].splitlines()
        assert "`ollama pull qwen3:4b-instruct`" in pull and rest == choice


def test_openai_failures_give_the_fix(ollama, refusing_url):
    model, _ = ollama(Turn(status=401, error="bad key"), spec="openai:m", path="/v1")
    with pytest.raises(ModelError, match="OPENAI_API_KEY"):
        model.ask(HELLO)
    with pytest.raises(ModelError, match="Nothing answers"):
        Model("openai:m", base_url=refusing_url).ask(HELLO)


def test_ollama_host_may_be_the_listening_address(ollama, monkeypatch):
    _, server = ollama("reached")
    monkeypatch.setenv("OLLAMA_HOST", f"0.0.0.0:{server.server_port}")
    assert Model().ask(HELLO).text == "reached"
    assert server.chats[0]["model"] == "qwen3:4b-instruct"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        ("::", "http://[::1]:11434"),
        ("[::1]:9", "http://[::1]:9"),
        (' "gpu.example" ', "http://gpu.example:11434"),
        ("http://gpu.example", "http://gpu.example:80"),
        ("https://me:pw@gpu.example/ollama/", "https://me:pw@gpu.example:443/ollama"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert ollama_url() == url


@pytest.mark.parametrize("address", ["host:port", "host:99999", "ftp://host", "[::1"])
def test_a_bad_address_is_refused(address):
    with pytest.raises(UsageError, match="HOST:PORT"):
        ollama_url(address)


@pytest.mark.parametrize(
    "line", ["df = df.dropna()\n", "好 ", " ".join(f"word{n}" for n in range(150)) + "\n"]
)
def test_a_reply_that_repeats_itself_is_hung_up_on(either, line):
    model, server = either(Turn(line, ending="endless"))
    reply = model.ask(HELLO)
    assert reply.cut_off and reply.text.startswith(line) and len(reply.text) < 2 * len(line)
    assert server.disconnected.wait(60)


@pytest.mark.parametrize("label", ["Output:", "**Short answer:**", "输出结果为："])
def test_output_that_the_model_invents_is_not_waited_for(either, label):
    model, server = either(Turn(f"```python\nprint(6 * 7)\n```\n\n{label} ", ending="silence"))
    reply = model.ask(HELLO, enough=has_begun_inventing)
    assert parse_reply(reply.text, cut_off=reply.cut_off).cells == ["print(6 * 7)"]
    assert server.disconnected.wait(60)


@pytest.mark.parametrize(
    "text",
    [
        "A draft:\n```python\nprint(1)\n```\nOutput: 1\n</think>\n```python\nprint(2)\n```",
        "```python\nprint(1)\n```\nAnd then: \n```python\nprint(2)\n```",
        "```python\nprint('''\nOutput: \n''')\nresult: int = 2\n```",
        "```text\na\n```\nResult: it is a.",
    ],
)
def test_a_reply_is_read_to_its_end_while_more_of_it_may_count(ollama, text):
    assert ollama(text)[0].ask(HELLO, enough=has_begun_inventing).text == text


def test_lines_that_are_alike_or_come_twice_are_no_loop(ollama):
    text = "".join(f"df['c{n}'] = df['c{n}'].fillna(0)\n" for n in range(30)) * 2 + "-" * 200
    reply = ollama(text)[0].ask(HELLO)
    assert (reply.text, reply.cut_off) == (text, False)
