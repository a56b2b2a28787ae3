"""The result and the errors of one call to a model, and the code that reads its stream with timeouts.

A read from a silent server cannot be interrupted, so a separate thread does the reading. Cancelling the call shuts
down that thread's socket.
"""

from __future__ import annotations

import contextvars
import json
import queue
import re
import socket
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from codeact.errors import ModelError
from codeact.messages import Message
from codeact.models.parsing.tool_calls import ToolCall
from codeact.models.reasoning import reasoning_in, reasoning_in_tags, signed_reasoning
from codeact.models.usage import Usage, estimate_tokens
from codeact.values import Value

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage, BaseMessage

_TOKENS_AROUND_A_MESSAGE = 5
_STOP_KEYS = ("done_reason", "finish_reason", "stop_reason")
_NORMAL_ENDINGS = re.compile(
    r"|stop(_sequence)?|end_turn|eos(_token)?|completed?|tool_(calls?|use)|function_call", re.I
)


T = TypeVar("T")

POLL_SECONDS = 0.05


class Cancelled(Exception):
    """The caller no longer wants the reply."""


class NoToolCalling(ModelError):
    """The model does not support tool calling, so the caller should describe them in the prompt."""


class PromptTooLong(ModelError):
    """The server refused or truncated the prompt, so the caller should shorten it."""


class Completion(Value):
    """A reply as the model wrote it.

    `usage` includes failed tries, and `queued` is the seconds spent waiting for a shared model.
    `cut_by` says why the reply was cut off, such as "length". It is empty if the reply ended normally.
    """

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    signed_reasoning: tuple[dict[str, str], ...] = ()
    cut_by: str = ""
    usage: Usage = Usage()
    queued: float = 0.0

    @property
    def cut_off(self) -> bool:
        return bool(self.cut_by)


def prompt_estimate(messages: Sequence[BaseMessage], tools: Sequence[dict[str, Any]] = ()) -> int:
    """A generous estimate of a prompt's tokens, not counting images."""
    from langchain_core.messages import AIMessage

    calls = [call for message in messages if isinstance(message, AIMessage) for call in message.tool_calls]
    data = "".join(json.dumps(item, ensure_ascii=False, default=str) for item in (*calls, *tools))
    return estimate_tokens(data) + sum(estimate_tokens(m.text) + _TOKENS_AROUND_A_MESSAGE for m in messages)


def stop_reason(message: AIMessage) -> str:
    said = message.response_metadata
    # OpenAI's Responses API reports a status instead of a finish reason.
    if said.get("status") in ("incomplete", "failed"):
        return str((said.get("incomplete_details") or {}).get("reason") or said["status"])
    return next((str(reason) for key in _STOP_KEYS if (reason := said.get(key))), "")


def completion_of(message: AIMessage, estimated_prompt: int) -> Completion:
    """Convert LangChain's message. Token counts that the server did not give are estimated."""
    # JSON can carry half of a surrogate pair, which cannot be stored or printed, so it is replaced.
    text, reasoning = (
        part.encode(errors="replace").decode() for part in (message.text, reasoning_in(message))
    )
    calls = _tool_calls(message)
    counted = message.usage_metadata
    written = reasoning + text + "".join(f"{call.name}{call.args}" for call in calls)
    usage = Usage(
        prompt_tokens=(counted["input_tokens"] if counted else 0) or estimated_prompt,
        output_tokens=(counted["output_tokens"] if counted else 0) or estimate_tokens(written),
        calls=1,
    )
    return Completion(
        text=text,
        tool_calls=calls,
        reasoning=reasoning or reasoning_in_tags(text),
        signed_reasoning=signed_reasoning(message),
        cut_by="" if _NORMAL_ENDINGS.fullmatch(reason := stop_reason(message)) else reason[:80],
        usage=usage,
    )


def _tool_calls(message: AIMessage) -> tuple[ToolCall, ...]:
    from langchain_core.messages import AIMessageChunk

    if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
        # LangChain's own parser completes JSON that was cut short, and half a cell must not run.
        return tuple(_tool_call(call["id"], call["name"], call["args"]) for call in message.tool_call_chunks)
    return (
        *(_tool_call(call["id"], call["name"], call["args"]) for call in message.tool_calls),
        *(_tool_call(call["id"], call["name"], call["args"] or "?") for call in message.invalid_tool_calls),
    )


def _tool_call(id: str | None, name: str | None, args: object) -> ToolCall:
    id, name = id or f"call_{uuid4().hex[:12]}", name or ""
    try:
        args = json.loads(args, strict=False) if args and isinstance(args, str) else args or {}
    except (ValueError, RecursionError) as error:
        return ToolCall(id=id, name=name, args={}, problem=f"The arguments are not valid JSON: {error}")
    if not isinstance(args, dict):
        return ToolCall(id=id, name=name, args={}, problem="The arguments must be a JSON object.")
    return ToolCall(id=id, name=name, args=args)


class StreamFailed(Exception):
    """Wraps an exception from the stream, to tell it apart from one raised by the caller's callbacks."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


class _CallSockets:
    """The sockets that one call has opened, so that another thread can shut them down."""

    def __init__(self) -> None:
        self.sockets: list[socket.socket] = []
        self.ended = False
        self._lock = threading.Lock()

    def trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            with self._lock:
                # Keep a duplicate, because TLS takes over the original socket.
                self.sockets.append(details["return_value"].get_extra_info("socket").dup())
            if self.ended:
                self.disconnect()

    def disconnect(self) -> None:
        with self._lock:
            self.ended = True
            for connection in self.sockets:
                with connection, suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


_CURRENT_CALL: contextvars.ContextVar[_CallSockets] = contextvars.ContextVar("call")


def make_cancellable(request: Any) -> None:
    """An httpx request hook that lets `read_stream` abort the request."""
    if call := _CURRENT_CALL.get(None):
        request.headers["Connection"] = "close"
        request.extensions["trace"] = call.trace


def check(cancelled: Callable[[], bool] | None) -> None:
    """Raise `Cancelled` if the caller has cancelled."""
    if cancelled and cancelled():
        raise Cancelled


def read_stream(
    start: Callable[[], Iterable[T]], *, silence: float, total: float, cancelled: Callable[[], bool] | None
) -> Generator[T, None, None]:
    """Yield the items of `start()`. Closing the generator drops the connection.

    Raises `ModelError` after `silence` seconds without an item, or after `total` seconds in all.
    """
    call = _CallSockets()
    items: queue.SimpleQueue[list[T] | StreamFailed] = queue.SimpleQueue()
    run = contextvars.copy_context().run
    reader = threading.Thread(target=run, args=(_read, start, call, items), name="codeact-model", daemon=True)
    began = heard = time.monotonic()
    reader.start()
    try:
        while True:
            check(cancelled)
            if time.monotonic() - began > total:
                raise ModelError(
                    Message(
                        "The model had not finished after {total:g} s. Raise CODEACT_MODEL_TIMEOUT.",
                        total=total,
                    )
                )
            try:
                item = items.get(timeout=POLL_SECONDS)
            except queue.Empty:
                if time.monotonic() - heard > silence:
                    raise ModelError(
                        Message(
                            "The model was silent for {silence:g} s. Use a smaller one, or raise "
                            "CODEACT_MODEL_SILENCE.",
                            silence=silence,
                        )
                    ) from None
                continue
            if isinstance(item, StreamFailed):
                raise item
            if not item:
                return
            yield item[0]
            heard = time.monotonic()
    finally:
        call.disconnect()
        # We do not have the sockets of a chat model that the user made. Its reader stops when the next piece arrives.
        reader.join(2 if call.sockets else POLL_SECONDS)


def _read(
    start: Callable[[], Iterable[T]], call: _CallSockets, items: queue.SimpleQueue[list[T] | StreamFailed]
) -> None:
    _CURRENT_CALL.set(call)
    try:
        for item in start():
            if call.ended:
                return
            items.put([item])
        items.put([])
    except BaseException as error:
        items.put(StreamFailed(error))
