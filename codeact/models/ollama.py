"""Models served by Ollama."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import httpx
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from codeact.errors import ModelError
from codeact.models.completions import make_cancellable, stop_reason
from codeact.models.ollama_address import is_loopback, ollama_url, unreachable, without_login
from codeact.models.providers import CONNECT_SECONDS, Chat, Provider, cannot_connect

if TYPE_CHECKING:
    from langchain_ollama import ChatOllama

DEFAULT_WINDOW = 8192


class _ModelInfo(BaseModel):
    """What /api/show says of a model. Old servers list no capabilities."""

    capabilities: list[str] | None = None
    model_info: dict[str, Any] | None = None
    parameters: str | None = None

    def window(self) -> int | None:
        info = self.model_info or {}
        length = info.get(f"{info.get('general.architecture')}.context_length")
        return length if isinstance(length, int) and length > 0 else None


class Ollama(Provider):
    """The provider for an Ollama server.

    `own` is the caller's ChatOllama, which keeps its settings and gains the limits that it lacks.
    """

    can_hang_up = is_local = True

    def __init__(
        self,
        name: str,
        base_url: str | None,
        context: int | None,
        temperature: float,
        own: "ChatOllama | None" = None,
    ) -> None:
        self.label, self.context = name, context
        self.url = ollama_url(base_url)
        self._temperature = temperature
        self._own = own
        self._chat = own
        self._info: _ModelInfo | None = None

    def describe(self) -> _ModelInfo:
        """Ask the server about the model. Raises `ModelError` with advice if that fails."""
        headers = (self._own.client_kwargs or {}).get("headers") if self._own else None
        try:
            with httpx.Client(
                timeout=CONNECT_SECONDS,
                headers=headers,
                trust_env=not is_loopback(self.url),
                verify=self.url.startswith("https"),
                event_hooks={"request": [make_cancellable]},
            ) as http:
                response = http.post(f"{self.url}/api/show", json={"model": self.label})
        except (httpx.HTTPError, httpx.InvalidURL, ImportError):
            raise ModelError(unreachable(self.url)) from None
        if response.status_code == 404 and "model" in response.text:
            raise ModelError(self._missing())
        try:
            return _ModelInfo.model_validate_json(response.raise_for_status().content)
        except (httpx.HTTPError, ValueError):
            raise ModelError(
                f"{without_login(self.url)} did not describe {self.label} (HTTP {response.status_code}). "
                "Check the model's name, and that OLLAMA_HOST names an Ollama server."
            ) from None

    def _known(self) -> _ModelInfo:
        """The model's cached description. If the server does not answer, defaults: the call will report why."""
        if self._info is None:
            try:
                self._info = self.describe()
            except ModelError:
                return _ModelInfo()
        return self._info

    def window(self) -> int:
        wanted = self.context or DEFAULT_WINDOW
        return min(wanted, self._known().window() or wanted)

    def reply_tokens(self) -> int:
        chosen = self._own.num_predict if self._own else None
        return chosen if chosen and chosen > 0 else super().reply_tokens()

    def has_tools(self) -> bool:
        capabilities = self._known().capabilities
        return capabilities is None or "tools" in capabilities

    def has_images(self) -> bool:
        return "vision" in (self._known().capabilities or ())

    def chat(self) -> "ChatOllama":
        if self._chat is None:
            from codeact.models.ollama_chat import connect

            self._chat = connect(self.label, self.url, self._temperature)
        return self._chat

    def prepare(self, tools: Sequence[dict[str, Any]], schema: type[BaseModel] | None) -> Chat:
        settings: dict[str, Any] = {"num_ctx": self.window(), "num_predict": self.reply_tokens()}
        if not self._own and "repeat_penalty" not in (self._known().parameters or ""):
            # Code has to repeat its names, and an answer its numbers, so repeating is not penalised.
            settings["repeat_penalty"] = 1.0
        if schema:
            settings["format"] = schema.model_json_schema()
        chat = self.chat().model_copy(update=settings)
        return chat.bind_tools(list(tools)) if tools else chat

    def is_whole(self, reply: AIMessage) -> bool:
        return bool(stop_reason(reply) or reply.response_metadata.get("done"))

    def was_cut(self, counted: int, estimated: int) -> bool:
        # Some models cut a prompt to the window, and others to about half of it.
        window = self.window()
        return counted >= window - 1 or (estimated > window and counted < estimated * 0.6)

    def advice(self, error: BaseException, status: int | None) -> str | None:
        if status == 404:
            return self._missing()
        if "more system memory" in str(error):
            return f"{self.label} does not fit in memory. Use a smaller model, or lower CODEACT_CONTEXT."
        return unreachable(self.url) if cannot_connect(error) else None

    def _missing(self) -> str:
        return f"Ollama has no model {self.label}. Get it with `ollama pull {shlex.quote(self.label)}`."
