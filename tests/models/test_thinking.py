"""Local models that think: their sampling, their room, the switch, and loops."""

import pytest
from langchain_core.messages import HumanMessage

from codeact.models.model import Model
from tests.mock_ollama import Turn
from tests.models import refusals

pytestmark = pytest.mark.quick

HELLO = [HumanMessage("Hello")]
THINKS = ("completion", "tools", "thinking")


@pytest.mark.parametrize(
    ("capabilities", "parameters", "sent"),
    [
        (THINKS, "temperature                    0.6\ntop_k 20", None),
        (THINKS, "", 0.6),
        (["completion"], "temperature 0.7", None),
        (["completion"], 'stop "<|end|>"', 0),
    ],
)
def test_sampling_is_the_models_own_unless_it_has_none(ollama, capabilities, parameters, sent):
    model, server = ollama("a", "b", capabilities=capabilities, parameters=parameters)
    model.ask(HELLO)
    Model("m", base_url=server.url, temperature=0.2).ask(HELLO)
    assert [chat["options"].get("temperature") for chat in server.chats] == [sent, 0.2]


@pytest.mark.parametrize(
    ("architecture", "thinking", "think", "limits"),
    [
        ("qwen3", None, True, (16384, 8192)),
        ("qwen3", False, False, (8192, 2048)),
        # docs.ollama.com/capabilities/thinking: gpt-oss ignores true and false, and takes a level.
        ("gptoss", False, "low", (8192, 2048)),
    ],
)
def test_a_model_has_room_to_think_unless_that_is_switched_off(ollama, architecture, thinking, think, limits):
    model, server = ollama("a", capabilities=THINKS, architecture=architecture, thinking=thinking)
    model.ask(HELLO)
    (chat,) = server.chats
    assert (chat["think"], (chat["options"]["num_ctx"], chat["options"]["num_predict"])) == (think, limits)


def test_the_default_model_does_not_think_though_others_of_its_family_do(ollama):
    model, server = ollama("a", spec=None, architecture="qwen3", refusal=refusals.ollama_without_thinking)
    model.ask(HELLO)
    (chat,) = server.chats
    assert (chat["model"], chat.get("think"), chat["options"]["num_ctx"]) == ("qwen3:4b-instruct", None, 8192)


def test_a_model_that_cannot_think_is_not_told_to(ollama):
    assert ollama("a", thinking=True, refusal=refusals.ollama_without_thinking)[0].ask(HELLO).text == "a"


@pytest.mark.parametrize(("spec", "path"), [("m", ""), ("openai:m", "/v1")])
def test_reasoning_streams_apart_from_the_reply(ollama, spec, path):
    model, _ = ollama(Turn("Hi", thinking="想一想"), spec=spec, path=path, capabilities=THINKS)
    thoughts, tokens = [], []
    reply = model.ask(HELLO, on_reasoning=thoughts.append, on_token=tokens.append)
    assert (reply.text, reply.reasoning, thoughts, tokens) == ("Hi", "想一想", ["想一想"], ["Hi"])


def test_a_loop_in_the_reasoning_is_hung_up_on_and_the_next_try_does_not_think(ollama):
    loop = Turn(thinking="Wait, let me check that again. ", ending="endless")
    for spec, path, field, off in [
        ("m", "", "think", False),
        ("openai:m", "/v1", "chat_template_kwargs", {"enable_thinking": False}),
    ]:
        model, server = ollama(loop, "Hi", spec=spec, path=path, capabilities=THINKS)
        assert model.ask(HELLO).text == "Hi"
        assert server.disconnected.wait(60)
        assert server.chats[1][field] == off


@pytest.mark.parametrize(
    "turn",
    [
        # Completion in Ollama's llm/server.go ends the stream after 31 equal tokens, with or without an error.
        Turn("0 " * 31, ending="early"),
        Turn("0 " * 31, error="prediction aborted, token repeat limit reached"),
    ],
)
def test_a_reply_that_ollama_ends_for_repeating_is_cut_and_not_asked_again(ollama, turn):
    model, server = ollama(turn)
    assert (model.ask(HELLO).cut_by, len(server.chats)) == ("repetition", 1)


def test_after_a_reply_that_is_only_reasoning_the_next_try_does_not_think(ollama):
    model, server = ollama(Turn(thinking="So it is 42."), "42", capabilities=THINKS)
    assert model.ask(HELLO).text == "42"
    assert [chat["think"] for chat in server.chats] == [True, False]
