"""Untrusted text, made fit to show."""

import re
import unicodedata

_SUSPECT = re.compile(r"[^\x20-\x7e]")
_INVISIBLE = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"}
# Letters and marks that draw nothing, and so could hide in a name.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\ufe00-\ufe0e\U000e0100-\U000e01ef]")


def visible(text: str, keep: str = "\n\t") -> str:
    """Spell out control characters, terminal escapes and bidirectional overrides, except those in `keep`."""

    def spell(found: re.Match[str]) -> str:
        character = found[0]
        hidden = unicodedata.category(character) in _INVISIBLE or _BLANK.match(character)
        return ascii(character)[1:-1] if hidden and character not in keep else character

    return _SUSPECT.sub(spell, text)


def one_line(text: str) -> str:
    """`visible`, for a name or a message that must not start a line of its own."""
    return visible(text, keep="")


def fenced(text: str, label: str = "") -> str:
    """A Markdown block that nothing inside can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{label}\n{text}\n{fence}"


def listed(names: list[str], most: int = 10) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(one_line(name) for name in names[:most]) + rest
