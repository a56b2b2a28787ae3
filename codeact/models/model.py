"""Calls any chat model, with streaming, timeouts, cancellation and a limited number of retries."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, TypeVar

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langgraph.constants import TAG_NOSTREAM
from pydantic import BaseModel

from codeact.errors import ModelError, UsageError
from codeact.models.completions import (
    POLL_SECONDS,
    Cancelled,
    Completion,
    NoToolCalling,
    PromptTooLong,
    StreamFailed,
    check,
    completion_of,
    prompt_estimate,
    read_stream,
)
from codeact.models.ollama import Ollama
from codeact.models.ollama_address import ollama_url
from codeact.models.providers import OpenAI, OwnChatModel, Provider, TransientError, diagnose, too_long
from codeact.models.usage import Usage, estimate_tokens
from codeact.parsing.replies import strip_reasoning
from codeact.parsing.structured import describe_schema, read_json
from codeact.parsing.tool_calls import ToolCall
from codeact.settings import Settings

__all__ = [
    "Cancelled",
    "Completion",
    "Model",
    "NoToolCalling",
    "PromptTooLong",
    "ToolCall",
    "Usage",
    "check_model",
    "describe_schema",
    "estimate_tokens",
    "ollama_url",
    "prompt_estimate",
    "read_json",
]

T = TypeVar("T", bound=BaseModel)

TRIES = 3
RETRY_SECONDS = 0.5
# At temperature 0 the same prompt would bring the same empty reply.
_NUDGE = "Your reply was empty. Think less, and reply now."

_SAMPLING = 0.7
_PROBE = 600
_LONGEST_PERIOD = 3000


class Model:
    """A chat model, given as an Ollama name, "openai:NAME" or a LangChain object. It is thread-safe."""

    def __init__(
        self,
        spec: str | BaseChatModel | None = None,
        *,
        temperature: float | None = None,
        base_url: str | None = None,
        context: int | None = None,
    ) -> None:
        self._settings = Settings(temperature=temperature, base_url=base_url, context=context)
        spec = self._settings.model if spec is None else spec
        self._spec = spec
        self.name = spec if isinstance(spec, str) else None
        self.slots: threading.Semaphore | None = None
        self._provider = _provider(spec, self._settings)
        self._refused_tools = False

    @property
    def window(self) -> int:
        """The context window, in tokens, which the prompt and the reply share."""
        return self._provider.window()

    @property
    def reply_tokens(self) -> int:
        return self._provider.reply_tokens()

    @property
    def supports_tools(self) -> bool:
        return not self._refused_tools and self._provider.has_tools()

    @property
    def is_ollama(self) -> bool:
        return isinstance(self._provider, Ollama)

    @property
    def supports_images(self) -> bool:
        return self._provider.has_images()

    def sampled(self) -> "Model":
        """This model, at a temperature at which a second attempt is not just the first again."""
        spec, settings = self._spec, self._settings
        if isinstance(spec, BaseChatModel) and getattr(spec, "temperature", None) == 0:
            spec = spec.model_copy(update={"temperature": _SAMPLING})
        temperature = max(settings.temperature or 0, _SAMPLING)
        other = Model(spec, temperature=temperature, base_url=settings.base_url, context=settings.context)
        other.slots = self.slots
        return other

    def ask(
        self,
        messages: Sequence[BaseMessage],
        *,
        tools: Sequence[dict[str, Any]] = (),
        schema: type[BaseModel] | None = None,
        on_token: Callable[[str], None] | None = None,
        enough: Callable[[str], bool] | None = None,
        cancelled: Callable[[], bool] | None = None,
        on_queue: Callable[[float], None] | None = None,
    ) -> Completion:
        """Get a reply that is not empty. `on_token` runs in this thread, and sees failed tries too.

        `enough` is given the text so far, and says whether the rest is not worth waiting for.
        `on_queue` is told of each stretch of seconds spent waiting for one of `slots`, as it passes.
        """
        spent, prompt = Usage(), list(messages)
        with self._slot(cancelled, on_queue) as queued:
            for attempt in range(1, TRIES + 1):
                try:
                    reply = self._try(prompt, tools, schema, on_token, cancelled, enough)
                except NoToolCalling:
                    self._refused_tools = True
                    raise
                except TransientError as error:
                    problem = str(error)
                    spent += Usage(calls=1)
                    if attempt < TRIES:
                        _pause(RETRY_SECONDS * attempt**2, cancelled)
                    continue
                spent += reply.usage
                if reply.tool_calls or strip_reasoning(reply.text):
                    return reply.model_copy(update={"usage": spent, "queued": queued})
                problem, prompt = self._why_empty(reply), _nudged(messages)
        raise ModelError(f"Gave up after {TRIES} tries. {problem}")

    def ask_for(
        self,
        schema: type[T],
        messages: Sequence[BaseMessage],
        *,
        tries: int = 3,
        cancelled: Callable[[], bool] | None = None,
        on_queue: Callable[[float], None] | None = None,
    ) -> tuple[T | None, Usage]:
        """Get the JSON that `messages` ask for, or None if no reply could be read as `schema`."""
        spent, prompt = Usage(), list(messages)
        for attempt in range(tries):
            # Some models break when constrained to a schema, so the last of several tries has none.
            held = not attempt or attempt < tries - 1
            with self._slot(cancelled, on_queue):
                try:
                    reply = self._try(prompt, (), schema if held else None, None, cancelled)
                except TransientError:
                    reply, spent = None, spent + Usage(calls=1)
            reply = reply or self.ask(prompt, cancelled=cancelled, on_queue=on_queue)
            spent += reply.usage
            try:
                return read_json(schema, reply.text), spent
            except ValueError as error:
                again = f"That cannot be used: {error}. Reply with only this JSON: {describe_schema(schema)}"
                prompt = [
                    *messages,
                    AIMessage(strip_reasoning(reply.text)[:1000] or "..."),
                    HumanMessage(again),
                ]
        return None, spent

    def _try(
        self,
        messages: list[BaseMessage],
        tools: Sequence[dict[str, Any]],
        schema: type[BaseModel] | None,
        on_token: Callable[[str], None] | None,
        cancelled: Callable[[], bool] | None,
        enough: Callable[[str], bool] | None = None,
    ) -> Completion:
        provider, pieces, text = self._provider, [], ""
        estimated = prompt_estimate(messages, tools)
        stream = read_stream(
            # Callbacks see the call, but its drafts and code stay out of the `messages` stream of a graph.
            lambda: provider.prepare(tools, schema).stream(messages, {"tags": [TAG_NOSTREAM]}),
            silence=self._settings.model_silence,
            total=self._settings.model_timeout,
            cancelled=cancelled,
        )
        try:
            with closing(stream):
                for piece in stream:
                    pieces.append(piece)
                    if on_token and piece.text:
                        on_token(str(piece.text))
                    text += piece.text
                    # The server counts tokens only for a whole reply, so those of these two are estimates.
                    if provider.can_hang_up and enough and enough(text):
                        return completion_of(AIMessage(text), estimated)
                    if provider.is_local and (kept := without_repetition(text)):
                        whole = completion_of(AIMessage(text), estimated)
                        return whole.model_copy(update={"text": whole.text[: len(kept)], "cut_off": True})
        except StreamFailed as failed:
            raise diagnose(failed.error, provider, sent_tools=bool(tools)) from None
        message = _joined(pieces)
        if not provider.is_whole(message):
            raise TransientError(
                f"{provider.label} failed: the connection closed before the reply was complete."
            )
        counted = message.usage_metadata["input_tokens"] if message.usage_metadata else 0
        if counted and provider.was_cut(counted, estimated):
            raise too_long(provider, f"the server read only {counted} tokens of it")
        return completion_of(message, estimated)

    def _why_empty(self, reply: Completion) -> str:
        if reply.cut_off:
            return (
                f"{self._provider.label} spent all of its {self.reply_tokens} reply tokens on reasoning. "
                "Raise CODEACT_CONTEXT, or use a model that reasons less."
            )
        return f"{self._provider.label} gave an empty reply. Reword the task, or use another model."

    @contextmanager
    def _slot(
        self, cancelled: Callable[[], bool] | None, on_queue: Callable[[float], None] | None
    ) -> Iterator[float]:
        """Hold one of `slots`, and yield how long that took."""
        slots, began = self.slots, time.monotonic()
        check(cancelled)
        if slots is None:
            yield 0.0
            return
        held = False
        while not held:
            since, held = time.monotonic(), slots.acquire(timeout=POLL_SECONDS)
            if on_queue:
                on_queue(time.monotonic() - since)
            if not held:
                check(cancelled)
        try:
            yield time.monotonic() - began
        finally:
            slots.release()


def check_model(spec: str | BaseChatModel | None = None, base_url: str | None = None) -> None:
    """Raise `ModelError`, with the fix, if the model cannot be used. Only Ollama is contacted."""
    settings = Settings(base_url=base_url)
    provider = _provider(settings.model if spec is None else spec, settings)
    if isinstance(provider, Ollama):
        provider.describe()
    else:
        provider.chat()


def _provider(spec: object, settings: Settings) -> Provider:
    temperature = settings.temperature or 0.0
    if isinstance(spec, BaseChatModel):
        ollama = sys.modules.get("langchain_ollama")
        if ollama and isinstance(spec, ollama.ChatOllama):
            return Ollama(spec.model, spec.base_url, spec.num_ctx or settings.context, temperature, own=spec)
        return OwnChatModel(spec, settings.context)
    if not isinstance(spec, str) or spec.strip() in ("", "openai:", "ollama:"):
        raise UsageError(
            f'A model is an Ollama name, "openai:NAME" or a LangChain chat model, not {spec!r:.80}.'
        )
    if spec.startswith("openai:"):
        return OpenAI(spec.removeprefix("openai:"), settings.base_url, settings.context, temperature)
    return Ollama(spec.removeprefix("ollama:"), settings.base_url, settings.context, temperature)


def _joined(pieces: Sequence[BaseMessage]) -> AIMessage:
    chunks = [piece for piece in pieces if isinstance(piece, AIMessageChunk)]
    if len(chunks) > 1:
        return add_ai_message_chunks(*chunks)
    whole = pieces[0] if pieces else AIMessage("")
    return whole if isinstance(whole, AIMessage) else AIMessage(whole.content)


def _nudged(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Add a request for a reply to the last user turn. Some servers refuse two user turns in a row."""
    if messages and isinstance(last := messages[-1], HumanMessage) and isinstance(last.content, str):
        return [*messages[:-1], HumanMessage(f"{last.content}\n\n{_NUDGE}")]
    return [*messages, HumanMessage(_NUDGE)]


def _pause(seconds: float, cancelled: Callable[[], bool] | None) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        check(cancelled)
        time.sleep(POLL_SECONDS)


def without_repetition(text: str) -> str | None:
    """Detect a model that is repeating itself, and return its text with the repeated part kept once.

    None unless the ending occurs three times and covers `_PROBE` characters.
    """
    start = len(text) - _PROBE
    if (
        start <= 0
        or (earlier := text.rfind(text[start:], max(0, start - _LONGEST_PERIOD), len(text) - 1)) < 0
    ):
        return None
    period = start - earlier
    unit, end = text[-period:], len(text)
    while text.endswith(unit, 0, end - period):
        end -= period
    return text[:end] if len(text) - end >= 2 * period else None
