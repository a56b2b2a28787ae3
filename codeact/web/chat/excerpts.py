"""Separates what the user wrote from the file excerpts and file names that their client added.

A total that is computed from a few rows of a file is wrong, so the model is never shown excerpts.
"""

import re
from typing import NamedTuple

_HEADING = "### Task:\n"
_DEFAULT_TEMPLATE = f"{_HEADING}Respond to the user query"
# An administrator can reword a template, but not the tags in which Open WebUI and LibreChat wrap each excerpt.
_WRAPPED = re.compile(r"<context>\s*+<(source|file|contextItem)\b")
_UNWRAPPED = re.compile(r"""<source id=["']\d+["'] (name|resource-type)=""")
_SOURCE_NAME = re.compile(r"""<source [^<>]*?\bname=(["'])([^<>]*?)\1""")
_ATTACHED_NAME = re.compile(r'<file type="file" [^<>]*?\bname="([^"<>]*)"')
_FILE_NAMES = re.compile(r"<attached_files>.*?</attached_files>\s*", re.S)
# Cherry Studio puts the question inside its template.
_QUESTION_HEADING = re.compile(r"\n## (My question is:|我的问题是：)\n")
_REFERENCES_HEADING = re.compile(r"\n## (Reference Materials:|参考资料：)\n")
_MAX_TEMPLATE_LINES = 40


class Separated(NamedTuple):
    """A message in parts: the words `before` and `after` its `excerpts`, and the files that it names."""

    before: str
    excerpts: str
    after: str
    named: list[str]

    @property
    def words(self) -> str:
        """The message without what the client put in."""
        return f"{self.before.strip()}\n{self.after.strip()}".strip()

    @property
    def sources(self) -> set[str]:
        """The names of the files that the excerpts come from, where the client gives them."""
        return {found[2] for found in _SOURCE_NAME.finditer(self.excerpts)}

    @property
    def possible_questions(self) -> list[str]:
        """The texts that later requests may send for this message, since they leave the template out.

        Nothing marks where a template ends and the question begins, so the question could start at any line after
        the excerpts.
        """
        lines = self.after.strip().split("\n", _MAX_TEMPLATE_LINES) if self.excerpts else []
        return [_without_names("\n".join(lines[start:]).strip()) for start in range(len(lines))]


def separate(text: str, is_system: bool) -> Separated:
    """Split a message into its parts. A client puts its template after a system prompt, but before a question."""
    before, excerpts, after = _split(text, is_system)
    names = _FILE_NAMES.match(after)
    named = _ATTACHED_NAME.findall(names[0]) if names else []
    return Separated(before, excerpts, _without_names(after), named)


def wording(text: str) -> str:
    """The text that identifies a question. Stored turns hold its hash, so this function's result must not change."""
    if text.startswith(_DEFAULT_TEMPLATE) and "</context>" in text:
        text = text.rpartition("</context>")[2].lstrip()
    return _without_names(text)


def _split(text: str, is_system: bool) -> tuple[str, str, str]:
    if (start := text.find(_DEFAULT_TEMPLATE)) >= 0 and "</context>" in text[start:]:
        closing = "</context>"
    elif found := _WRAPPED.search(text):
        start, closing = found.start(), "</context>"
    elif found := _UNWRAPPED.search(text):
        start, closing = found.start(), "</source>"
    elif (asked := _QUESTION_HEADING.search(text)) and (
        found := _REFERENCES_HEADING.search(text, asked.end())
    ):
        return "", text[found.end() :], text[asked.end() : found.start()]
    else:
        return "", "", text
    if (end := text.rfind(closing, start)) < 0:
        return "", "", text
    before, after = text[:start], text[end + len(closing) :].lstrip()
    is_template = not is_system and text.startswith(_HEADING) and bool(after)
    return "" if is_template else before, text[start:end], after


def _without_names(text: str) -> str:
    names = _FILE_NAMES.match(text)
    return text[names.end() if names else 0 :].strip()
