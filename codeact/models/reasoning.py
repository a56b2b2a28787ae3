"""Reads a model's reasoning from its reply, and sends it back to the services that require it in later turns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import BaseMessage


#: The keys under which a message's `additional_kwargs` holds reasoning. `TEXT` is the key that LangChain uses.
TEXT, SIGNED = "reasoning_content", "signed_reasoning"
_IN_TAGS = re.compile(r"\s*+<(think|thinking)>(.*?)(?:</\1>|\Z)", re.S)
_WANTS_TEXT = re.compile("deepseek|kimi", re.I)


def reasoning_in(message: BaseMessage) -> str:
    """The reasoning that a reply or a streamed chunk carries separately from its text."""
    if isinstance(text := message.additional_kwargs.get(TEXT), str):
        return text
    blocks = [] if isinstance(message.content, str) else message.content_blocks
    return "".join(block.get("reasoning", "") for block in blocks if block["type"] == "reasoning")


def reasoning_in_tags(text: str) -> str:
    """The reasoning in think tags at the start of a reply. Some servers do not separate it from the text."""
    return found[2] if (found := _IN_TAGS.match(text)) else ""


def signed_reasoning(message: BaseMessage) -> tuple[dict[str, str], ...]:
    """Anthropic's signed reasoning blocks, in the form in which they must be sent back."""
    return tuple(
        {key: block[key] for key in ("type", "thinking", "signature", "data") if key in block}
        for block in message.content
        if isinstance(block, dict) and block.get("type") in ("thinking", "redacted_thinking")
    )


def with_reasoning(
    chat: BaseChatModel, messages: Sequence[BaseMessage]
) -> tuple[BaseChatModel, Sequence[BaseMessage]]:
    """Adjust the chat model and the messages so that earlier tool calls are sent along with their reasoning."""
    from langchain_core.messages import AIMessage, convert_to_openai_messages

    if not any(isinstance(message, AIMessage) and message.tool_calls for message in messages):
        return chat, messages
    if type(chat).__name__ == "ChatAnthropic":
        return chat, [_with_signed_blocks(message) for message in messages]
    if not hasattr(chat, "extra_body") or not _WANTS_TEXT.search(getattr(chat, "model_name", "")):
        return chat, messages
    # LangChain does not send the reasoning field, so replace the request's messages through OpenAI's `extra_body`.
    sent: list[dict[str, Any]] = []
    for message in messages:
        reasoning = {TEXT: reasoning_in(message)} if isinstance(message, AIMessage) else {}
        sent += [turn | reasoning for turn in convert_to_openai_messages([message])]
    return chat.model_copy(update={"extra_body": {**(chat.extra_body or {}), "messages": sent}}), messages


def _with_signed_blocks(message: BaseMessage) -> BaseMessage:
    if not (blocks := message.additional_kwargs.get(SIGNED)):
        return message
    text = [{"type": "text", "text": str(message.text)}] if message.text else []
    return message.model_copy(update={"content": [*blocks, *text]})
