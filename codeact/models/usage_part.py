"""Counting tokens."""

import re

from codeact.values import Value

_WORDS = re.compile(r"[A-Z]?[a-z]{1,5}|[A-Z]{1,2}")
_OTHERS = re.compile(r"[^A-Za-z \x80-\U0010ffff]| {2,8}| (?=\d)")


class Usage(Value):
    """What calls to a model have cost."""

    prompt_tokens: int = 0
    output_tokens: int = 0
    calls: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            calls=self.calls + other.calls,
        )


def estimate_tokens(text: str) -> int:
    """Guess high. Many tokenizers spend a token on each digit and sign, and more on a Chinese character."""
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return _WORDS.subn("", text)[1] + _OTHERS.subn("", text)[1] + (extra_bytes * 3 + 3) // 4
