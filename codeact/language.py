"""Shows codeact's messages in the reader's language.

A message is made, stored and given to programs and models in English. Its wording and the values in it are what it
means. `translate` finds that wording in a gettext catalogue, and puts the same values into the reader's.

A translation names a value as `{0}`. `{0:t}` translates the value too, `{0:l}` each item of a list, `{0:d}` each
of a diff's, and `{0:n}` asks that it be a number. A message that is only the end of a sentence also fits after a name.
Text that is in no catalogue stays as it is.
"""

import functools
import os
import re
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

CATALOGUE = Path(__file__).with_name("locale") / "zh.po"
#: The language of the person that this context is working for, if it is not the process's.
READER: ContextVar[str | None] = ContextVar("READER", default=None)
SLOT = re.compile(r"\{(\d)(?::([tldn]))?\}")
#: The gettext context of the messages in diffs.
DIFF = "diff"
_SENTENCE_END = re.compile(r"((?<=[.?!])\s+(?=\S)|\s*\n\s*)")
_DIFF_ITEM = re.compile(r"(?<=[)s])[;,] (?![^(]*\))(?!which|now |whose)")
_NAMES = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s,]+)(?:, (?:'[^']*'|"[^"]*"))*(?: and \d+ more)? """)
_MORE = re.compile(r" and ([\d,]+) more$")
_VERBS = ("is ", "has ", "holds ", "held ", "mixes ", "looks ", "changed ")
_MAX_LENGTH, _MAX_SENTENCES, _MAX_DEPTH = 6000, 8, 7


class _Message(NamedTuple):
    """`literals` are the English words around its values."""

    literals: list[str]
    translation: str

    @property
    def weight(self) -> int:
        return sum(map(len, self.literals))

    def values(self, text: str) -> list[str] | None:
        """The values in the text, if it is this message."""
        first, *middle, last = self.literals
        if len(text) < self.weight or not text.startswith(first) or not text.endswith(last):
            return None
        rest, values = text[len(first) : len(text) - len(last)], []
        for literal in middle:
            value, found, rest = rest.partition(literal) if literal else (rest, " ", "")
            if not found:
                return None
            values.append(value)
        values.append(rest)
        counts = (values[int(index)] for index, kind in SLOT.findall(self.translation) if kind == "n")
        return values if all(re.fullmatch(r"[\d,.]+", value) for value in counts) else None


def language() -> str:
    """ "zh" or "en": the reader's, or else that of `CODEACT_LANG` or the system's locale."""
    names = ("CODEACT_LANG", "LC_ALL", "LC_MESSAGES", "LANG")
    given = READER.get() or next(filter(None, map(os.environ.get, names)), "")
    return "zh" if given.lower().startswith("zh") else "en"


def translate(text: str) -> str:
    """One or more of our messages, in the reader's language."""
    return _translated(text, 0) if text and language() == "zh" else text


def translate_diff(diff: str) -> str:
    """A card's diff. It quotes the user's data, so only a whole line in the diffs' own wording is translated."""
    if language() != "zh":
        return diff
    lines = diff.split("\n")
    return "\n".join(
        line if line.startswith(("+", "-", "@@")) else _translated(line, 0, DIFF) for line in lines
    )


@functools.cache
def _entries() -> list[tuple[str | None, str, str]]:
    from babel.messages.pofile import read_po

    with CATALOGUE.open("rb") as file:
        return [
            (e.context, str(e.id), str(e.string))
            for e in read_po(file)
            if e.id and e.string not in ("", e.id)
        ]


@functools.cache
def _catalogue(context: str | None) -> tuple[dict[str, str], dict[str, list[_Message]]]:
    """The messages without values, and the others by their first letter, the longest first."""
    whole, patterns = {}, dict[str, list[_Message]]()
    for english, translation in (entry[1:] for entry in _entries() if entry[0] == context):
        if len(literals := re.split(r"\{\d\}", english)) == 1:
            whole[english] = translation
        else:
            patterns.setdefault(literals[0][:1], []).append(_Message(literals, translation))
    return whole, {
        key: sorted(some + patterns.get("", []) * bool(key), key=lambda m: -m.weight)
        for key, some in patterns.items()
    }


@functools.lru_cache(2000)
def _translated(text: str, depth: int, context: str | None = None) -> str:
    core = text.strip()
    if not core or len(text) > _MAX_LENGTH or depth > _MAX_DEPTH:
        return text
    parts = [core] if context else _SENTENCE_END.split(core)
    # For each number of sentences, the reading of them that accounts for the most English.
    best: list[tuple[int, str]] = [(0, "")]
    for end in range(1, len(parts) + 1, 2):
        readings = []
        for start in range(end - 1, max(-1, end - 2 * _MAX_SENTENCES), -2):
            weight, done = best[start // 2]
            gap = parts[start - 1] if start else ""
            if found := _message("".join(parts[start:end]), depth, context):
                readings.append(
                    (
                        weight + found[0],
                        done + ("" if gap == " " and not done[-1].isascii() else gap) + found[1],
                    )
                )
            elif start == end - 1:
                readings.append((weight, done + gap + parts[start]))
        best.append(max(readings, key=lambda reading: reading[0]))
    return text.replace(core, best[-1][1], 1)


def _message(text: str, depth: int, context: str | None) -> tuple[int, str] | None:
    """The text as one message: how much of it is our own wording, and its translation."""
    whole, patterns = _catalogue(context)
    if text in whole:
        return len(text) + 1, whole[text]
    for message in patterns.get(text[:1]) or patterns.get("", []):
        if (values := message.values(text)) is not None:
            ending = (
                "." if message.translation.endswith(f"{{{len(values) - 1}}}") and text.endswith(".") else ""
            )
            values[-1] = values[-1].removesuffix(ending)
            filled = _filled(message.translation, values, depth + 1, context)
            return message.weight, filled + (ending if context else ending.replace(".", "。"))
    if context or depth >= _MAX_DEPTH:
        return None
    if text.endswith(".") and (found := _message(text[:-1], depth + 1, None)):
        return found[0], f"{found[1]}。"
    # As in "sales.csv: Loading leaves out ..." and "'Price' is text, not numbers, ..."
    name, colon, rest = text.partition(": ")
    if colon and (found := _message(rest, depth + 1, None)):
        return found[0], f"{whole.get(name, name)}：{found[1]}"
    if colon and name in whole:
        return len(name), f"{whole[name]}：{rest}"
    rest = text[names.end() :] if (names := _NAMES.match(text)) else ""
    if rest.startswith(_VERBS) and (found := _message(rest, depth + 1, None)):
        return found[0], text.removesuffix(rest) + found[1]
    return None


def _filled(translation: str, values: list[str], depth: int, context: str | None) -> str:
    def value(slot: re.Match[str]) -> str:
        text = values[int(slot[1])]
        if more := _MORE.search(text):
            text = text[: more.start()]
        if slot[2] == "l":
            separator = next((mark for mark in ("; ", ", ", " and ") if mark in text), "; ")
            text = "，".join(_translated(item, depth, context) for item in text.split(separator))
        elif slot[2] == "d":
            text = "；".join(_translated(item, depth, DIFF) for item in _DIFF_ITEM.split(text))
        elif slot[2] == "t":
            text = _translated(text, depth, context)
        return text + (_translated(f"(and {more[1]} more)", depth) if more else "")

    return SLOT.sub(value, translation)
