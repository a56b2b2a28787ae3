"""Adapters for each kind of chat model, and the rules for which failures are retried."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable
from pydantic import BaseModel, SecretStr

from codeact.errors import CodeActError, ModelError, UsageError
from codeact.models.completions import NoToolCalling, PromptTooLong, make_cancellable, stop_reason
from codeact.models.ollama_address import is_loopback, without_login

Chat = Runnable[LanguageModelInput, AIMessage]

CONNECT_SECONDS = 10
_DEFAULT_WINDOW = 32768
_PROBE = {
    "type": "function",
    "function": {
        "name": "probe",
        "description": "Nothing.",
        "parameters": {"type": "object", "properties": {}},
    },
}
_NO_CONNECTION = re.compile("ConnectError|ConnectTimeout|ConnectionRefusedError")


_TOO_LONG = re.compile(
    r"context[ _](?:length|window|size)|(?:prompt|input) (?:is )?too long|input length|too many tokens", re.I
)
_NO_TOOLS = re.compile(
    r"not support (?:tool|function)|(?:tool|function)[\w ]{0,20} (?:not supported|unsupported)"
    r"|tool.choice.{0,10} requires|tools param requires",
    re.I,
)
_TRANSPORT = re.compile("Connection|Timeout|TransportError|JSONDecodeError|Incomplete|APIError|ResponseError")


def cannot_connect(error: BaseException | None) -> bool:
    """Whether the error is a failure to connect. Names are compared, since clients bring their own httpx."""
    for _ in range(8):
        if error is None:
            break
        if _NO_CONNECTION.fullmatch(type(error).__name__):
            return True
        error = error.__cause__ or error.__context__
    return False


class Provider:
    """The base of the adapters for each kind of model. Creating one opens no connection."""

    label: str
    context: int | None
    #: Whether closing the stream ends the request, and whether the model is one that is run on a PC.
    can_hang_up = is_local = False

    def chat(self) -> BaseChatModel:
        raise NotImplementedError

    def window(self) -> int:
        return self.context or _DEFAULT_WINDOW

    def reply_tokens(self) -> int:
        return min(self.window() // 4, 8192)

    def has_tools(self) -> bool:
        try:
            self.chat().bind_tools([_PROBE])
        except NotImplementedError:
            return False
        return True

    def has_images(self) -> bool:
        return bool((self.chat().profile or {}).get("image_inputs"))

    def prepare(self, tools: Sequence[dict[str, Any]], schema: type[BaseModel] | None) -> Chat:
        """The chat model, ready for one call."""
        try:
            return self.chat().bind_tools(list(tools)) if tools else self.chat()
        except NotImplementedError:
            raise NoToolCalling(f"{self.label} has no tool calling.") from None

    def is_whole(self, reply: AIMessage) -> bool:
        """False if the stream ended without the server saying that it had."""
        return True

    def was_cut(self, counted: int, estimated: int) -> bool:
        """Whether the server's count of the prompt's tokens shows that it did not read them all."""
        return False

    def advice(self, error: BaseException, status: int | None) -> str | None:
        """What the user must do about an error that another try would not cure."""
        return None


class OwnChatModel(Provider):
    """A chat model that the caller made, used as it is."""

    def __init__(self, chat: BaseChatModel, context: int | None) -> None:
        self._chat = chat
        self.label = str(
            getattr(chat, "model_name", None) or getattr(chat, "model", None) or type(chat).__name__
        )
        self.context = context or (chat.profile or {}).get("max_input_tokens")

    def chat(self) -> BaseChatModel:
        return self._chat


class OpenAI(Provider):
    """Any server with OpenAI's chat completions."""

    def __init__(self, name: str, base_url: str | None, context: int | None, temperature: float) -> None:
        self.label, self.context = name, context
        self.url = base_url or os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
        if not re.match(r"https?://[^/\s]", self.url):
            raise UsageError(f"The base URL {self.url!r} must start with http:// or https://.")
        self._temperature = temperature
        self.can_hang_up, self.is_local = True, is_loopback(self.url)

    @cached_property
    def _chat(self) -> BaseChatModel:
        try:
            import openai
            from langchain_openai import ChatOpenAI
        except ImportError:
            raise ModelError("openai: models need an extra. Run `pip install 'codeact[openai]'`.") from None
        key = os.environ.get("OPENAI_API_KEY")
        if not key and "//api.openai.com" in self.url:
            raise ModelError("Set OPENAI_API_KEY, and OPENAI_BASE_URL if the server is not OpenAI's.")
        limit = self.reply_tokens()
        return ChatOpenAI(
            model=self.label,
            base_url=self.url,
            api_key=SecretStr(key or "none"),
            temperature=self._temperature,
            # OpenAI renamed this field, and most compatible servers know only the old name.
            extra_body={"max_completion_tokens" if "//api.openai.com" in self.url else "max_tokens": limit},
            max_retries=0,
            stream_usage=True,
            timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
            # Unused, but the default one fails to build under a SOCKS proxy.
            http_async_client=openai.DefaultAsyncHttpxClient(trust_env=False),
            http_client=openai.DefaultHttpxClient(
                trust_env=not is_loopback(self.url), event_hooks={"request": [make_cancellable]}
            ),
        )

    def chat(self) -> BaseChatModel:
        return self._chat

    def is_whole(self, reply: AIMessage) -> bool:
        return bool(stop_reason(reply) or reply.usage_metadata)

    def advice(self, error: BaseException, status: int | None) -> str | None:
        url = without_login(self.url)
        if status in (401, 403):
            return f"{url} refused the key. Set OPENAI_API_KEY to a key for that server."
        if status == 404:
            return f"{url} has no model {self.label}. Check the name, and OPENAI_BASE_URL (most end in /v1)."
        if cannot_connect(error):
            return f"Nothing answers at {url}. Check OPENAI_BASE_URL and the network."
        return None


class TransientError(ModelError):
    """A failure that may not recur, so the call is worth retrying."""


def diagnose(error: BaseException, provider: Provider, *, sent_tools: bool) -> BaseException:
    """Classify a client's error, and return the exception to raise in its place."""
    if isinstance(error, CodeActError) or not isinstance(error, Exception):
        return error
    status = getattr(error, "status_code", None)
    status = status if isinstance(status, int) and status >= 400 else None
    said = _words(error)
    # This error quotes the model's own words, which could be mistaken for any of the others.
    if "error parsing tool call" not in said:
        if sent_tools and (isinstance(error, NotImplementedError) or _NO_TOOLS.search(said)):
            return NoToolCalling(f"{provider.label} has no tool calling: {said}")
        if status == 413 or (status != 429 and _TOO_LONG.search(said)):
            return too_long(provider, said)
    if advice := provider.advice(error, status):
        return ModelError(advice)
    if status:
        transient = status >= 500 or status in (408, 429)
    else:
        transient = any(_TRANSPORT.search(kind.__name__) for kind in type(error).__mro__)
    return (TransientError if transient else ModelError)(f"{provider.label} failed: {said}")


def _words(error: Exception) -> str:
    """The error as one line, with the server's reason, which OpenAI's client may leave out."""
    said, body = str(error), getattr(error, "body", None)
    reason = body.get("message", body) if isinstance(body, dict) else body
    if reason and str(reason) not in said:
        said += f" - {reason}"
    return " ".join(said.split())[:300] or type(error).__name__


def too_long(provider: Provider, evidence: str) -> PromptTooLong:
    return PromptTooLong(
        f"The prompt is too long for {provider.label}: {evidence}. "
        "Shorten it, or set CODEACT_CONTEXT to a window that the model has."
    )
