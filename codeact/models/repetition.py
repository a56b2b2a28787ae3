"""Detects a model that is repeating itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from codeact.models.reasoning import reasoning_in

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

_PROBE = 600
_LONGEST_PERIOD = 3000
_EQUAL_TOKENS = 30


def without_repetition(text: str) -> str | None:
    """If the text ends in a loop, return it with the repeated part kept only once. Otherwise return None.

    It counts as a loop when the part occurs at least three times in a row and covers `_PROBE` characters.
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


def ends_on_one_token(pieces: Sequence[BaseMessage]) -> bool:
    """Whether a stream ends with one token repeated many times. Ollama closes such a stream with no error."""
    tokens = [token.strip() for piece in pieces if (token := piece.text or reasoning_in(piece))]
    return len(tokens) >= _EQUAL_TOKENS and len(set(tokens[-_EQUAL_TOKENS:])) == 1
