"""What one call to a model gives, and the ways it can end early."""

import json
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage

from codeact.errors import ModelError
from codeact.models.usage_part import Usage, estimate_tokens
from codeact.values import Value

_TOKENS_AROUND_A_MESSAGE = 5
_STOP_KEYS = ("done_reason", "finish_reason", "stop_reason")


class Cancelled(Exception):
    """The caller no longer wants the reply."""


class NoToolCalling(ModelError):
    """The model takes no tools, so the caller should describe them in the prompt."""


class PromptTooLong(ModelError):
    """The server refused the prompt or cut it, so the caller should shorten it."""


class ToolCall(Value):
    """A model's request for a tool. `problem` says why its arguments could not be read."""

    id: str
    name: str
    args: dict[str, Any]
    problem: str | None = None


class Completion(Value):
    """A reply as the model wrote it. `usage` covers failed tries too; `queued` is the wait for a slot."""

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    usage: Usage = Usage()
    queued: float = 0.0


def prompt_estimate(messages: Sequence[BaseMessage], tools: Sequence[dict[str, Any]] = ()) -> int:
    """A high guess at the tokens of a prompt, images aside."""
    calls = [call for message in messages if isinstance(message, AIMessage) for call in message.tool_calls]
    data = "".join(json.dumps(item, ensure_ascii=False, default=str) for item in (*calls, *tools))
    return estimate_tokens(data) + sum(estimate_tokens(m.text) + _TOKENS_AROUND_A_MESSAGE for m in messages)


def stop_reason(message: AIMessage) -> str:
    return next((str(reason) for key in _STOP_KEYS if (reason := message.response_metadata.get(key))), "")


def completion_of(message: AIMessage, estimated_prompt: int) -> Completion:
    # Half a surrogate pair, which JSON can carry, could not be stored or printed.
    text = message.text.encode(errors="replace").decode()
    calls = _tool_calls(message)
    counted = message.usage_metadata
    written = text + "".join(f"{call.name}{call.args}" for call in calls)
    usage = Usage(
        prompt_tokens=(counted["input_tokens"] if counted else 0) or estimated_prompt,
        output_tokens=(counted["output_tokens"] if counted else 0) or estimate_tokens(written),
        calls=1,
    )
    cut_off = stop_reason(message).lower().startswith(("length", "max_tokens"))
    return Completion(text=text, tool_calls=calls, cut_off=cut_off, usage=usage)


def _tool_calls(message: AIMessage) -> tuple[ToolCall, ...]:
    if isinstance(message, AIMessageChunk) and message.tool_call_chunks:
        # LangChain's own reading completes JSON that was cut short, and half a cell must not run.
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
