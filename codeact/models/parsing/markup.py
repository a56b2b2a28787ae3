"""Splits a model's reply into prose and code blocks, and drops its reasoning.

Both are done in a single pass, because reasoning can contain draft code blocks, and code can contain think tags.
"""

import re
from dataclasses import dataclass
from functools import cache

_THINK = "think|thinking|thought|reasoning|seed:think"
_THINK_START = rf"<(?:{_THINK})>|\[THINK\]"
_THINK_END = rf"</(?:{_THINK})>|\[/THINK\]"
_TAGS = "code|python|ipython|tool_code|execute|execute_python|execute_ipython"
_FENCE = r"`{3,}+|~{3,}+"

_IN_PROSE = re.compile(
    rf"(?P<fence>{_FENCE})|(?P<span>``[^`\n]++``(?!`)|`[^`\n]++`(?!`))"
    rf"|(?P<think>{_THINK_START})|(?P<thought>{_THINK_END})"
    rf"|<(?P<tag>{_TAGS})(?P<attributes> [^<>\n]{{0,200}})?>",
    re.I,
)
_IN_PYTHON = re.compile(
    rf"(?P<fence>{_FENCE})|(?P<long>\"\"\"|''')|(?P<short>[\"'])|(?P<comment>#)"
    rf"|(?P<thought>{_THINK_END})|</(?P<tag>{_TAGS})>",
    re.I,
)
_IN_TEXT = re.compile(rf"(?P<fence>{_FENCE})|(?P<think>{_THINK_START})|(?P<thought>{_THINK_END})", re.I)
_END_OF_REASONING = re.compile(rf"(?:{_THINK_END})(?![\"'`](?!``))", re.I)
_COMMENT = re.compile(rf"[^\n]{{0,400}}?(?=(?<![\s`])`{{3,9}}[ \t]*+$|</(?:{_TAGS})>[ \t]*+$)|[^\n]*+", re.M)

_LABEL = re.compile(
    r"[ \t]*+(?:\{code(?:-cell|-block)?\} *+)?[{.]*+(?:language-|lang-)?([a-z][\w+#.-]*+)?", re.I | re.A
)
_PYTHON = re.compile(
    r"(?:i?python|py)[\d.]*(?:[-_](?:repl|console|code|script|exec|run))?|pycon|ipy|jupyter|tool_code|execute"
)
_ATTRIBUTES = re.compile(r"\s*+(?:[{}\[(:：,].*|.*\}\s*+|[\w-]++=.*|[\w./-]*+\s*+)")
_STATEMENT = re.compile(
    r"[ \t]++(?:(?:import|from|for|def|if|with|while|class) \S|[\w.]++(?:[(\[]| = )|[%!#])"
)
_TAG_LABEL = re.compile(r"lang(?:uage)?(?:-|=[\"']?)([\w+#.-]+)", re.I)
_FENCE_NEXT = re.compile(rf"\s*+(?:{_FENCE})")
_MARGIN = re.compile(r"[ \t>]*")
_NESTING_LABELS = {"markdown", "md", "text"}
# How many characters of a line to look at. Without a limit, one very long line would take quadratic time.
_LOOK_AROUND = 400


@dataclass(frozen=True)
class Block:
    """A fenced or tagged block in a reply."""

    label: str  # The language, in lower case, or "" if none is given. Every spelling of Python is "python".
    body: str
    source: str  # The block as it was written, including its delimiters.
    closer: str = ""  # The closing delimiter, if the reply left it out.


def split(text: str, *, cut_off: bool = False) -> list[str | Block]:
    """The reply's prose and blocks, in order."""
    return _Scanner(text.replace("\r\n", "\n"), cut_off).scan()


def join(parts: list[str | Block]) -> str:
    """Put the parts back together as text."""
    return "".join(part if isinstance(part, str) else part.source for part in parts).strip()


@cache
def _rest_of_string(quote: str) -> re.Pattern[str]:
    if len(quote) == 1:
        return re.compile(rf"(?:[^{quote}\\\n]++|\\.)*+({quote})?", re.S)
    return re.compile(rf"(?:[^{quote[0]}\\]++|\\.|(?!{quote}){quote[0]})*+({quote})?", re.S)


def _label(written: str | None) -> str:
    label = (written or "").lower()
    return "python" if _PYTHON.fullmatch(label) else label


def _dedent(body: str, margin: str) -> str:
    """Remove the indentation or `>` that a list or a quotation put before each line."""
    lines = body.split("\n")
    if ">" in margin:
        lines = ["" if line.rstrip() == margin.rstrip() else line.removeprefix(margin) for line in lines]
        margin = ""
    indents = [len(line) - len(line.lstrip(" \t")) for line in lines if line.strip()] or [0]
    # The lines of a multi-line string may be indented less than the fence.
    width = min(indents) or min(len(margin), indents[0])
    lines = [line if line[:width].strip() else line[width:] for line in lines]
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    return "\n".join(lines[first:]).rstrip()


class _Scanner:
    """Walks through a reply once, collecting its prose and blocks."""

    def __init__(self, text: str, cut_off: bool) -> None:
        self.text = text
        self.cut_off = cut_off
        self.parts: list[str | Block] = []
        self.done = 0  # The text before this position is in `parts`, or was reasoning.
        self.searched: dict[
            str, int
        ] = {}  # For each closing mark, how far we have searched without finding it.

    def scan(self) -> list[str | Block]:
        position = 0
        while mark := _IN_PROSE.search(self.text, position):
            position = mark.end()
            if mark["fence"]:
                position = self._fence(mark)
            elif mark["tag"]:
                position = self._tag(mark)
            elif mark["think"]:
                position = self._reasoning(mark)
            elif mark["thought"] and not self._quoted(mark):
                self.parts.clear()
                self.done = position
        self._take(len(self.text), len(self.text))
        return self.parts

    def _take(self, start: int, end: int, block: Block | None = None) -> int:
        """Keep the prose up to `start`. Replace the text from `start` to `end` with `block`, or drop it."""
        self.parts.extend(part for part in (self.text[self.done : start], block) if part)
        self.done = end
        return end

    def _before(self, position: int) -> str:
        return self.text[max(self.done, position - _LOOK_AROUND) : position].rpartition("\n")[2]

    def _after(self, position: int) -> str:
        return self.text[position : position + _LOOK_AROUND].partition("\n")[0]

    def _quoted(self, mark: re.Match[str]) -> bool:
        return self._before(mark.start())[-1:] + self._after(mark.end())[:1] in ('""', "''", "“”")

    def _reasoning(self, mark: re.Match[str]) -> int:
        if self._quoted(mark):
            return mark.end()
        if "think" not in self.searched and (end := _END_OF_REASONING.search(self.text, mark.end())):
            return self._take(mark.start(), end.end())
        self.searched["think"] = len(self.text)
        if self._before(mark.start()).strip():
            return mark.end()
        return self._take(mark.start(), len(self.text))

    def _fence(self, mark: re.Match[str]) -> int:
        fence, before, info = mark["fence"], self._before(mark.start()), self._after(mark.end())
        written = _LABEL.match(info)
        assert written
        label, rest = _label(written[1]), info[written.end() :]
        glued = bool(before.strip(" \t>"))
        if label == "python" and (_STATEMENT.match(rest) or (rest[:1] == " " and fence in rest)):
            start = mark.end() + len(info) - len(rest.lstrip())
        elif fence in info:
            return mark.end() + info.index(fence) + len(fence)
        elif glued and not self._opens_after_prose(fence, before, label, rest):
            return mark.end()
        elif label and label != "python" and _STATEMENT.match(f" {info}") and not rest.startswith(" {"):
            label, start = "", mark.end()
        else:
            start = mark.end() + len(info)
        margin = _MARGIN.match(before)
        assert margin
        as_python = label in ("python", "") and not self._after(start + 1).lstrip().startswith("%%writefile")
        end = self._end_of_python(start, fence) if as_python else self._end_of_text(start, fence, label)
        return self._block(mark.start(), start, end, label, f"\n{fence}", margin[0])

    @staticmethod
    def _opens_after_prose(fence: str, before: str, label: str, rest: str) -> bool:
        """Whether a fence in mid-line opens a block. Prose may mention fences, and Chinese prose may end in tildes."""
        if not label:
            return not rest.strip() and (fence[0] == "`" or before.rstrip().endswith((":", "：")))
        return bool(_ATTRIBUTES.fullmatch(rest))

    def _tag(self, mark: re.Match[str]) -> int:
        name, start, line = mark["tag"].lower(), mark.end(), self._after(mark.end())
        closer = f"</{name}>"
        if _FENCE_NEXT.match(self.text, start):
            return self._take(mark.start(), start)
        written = _TAG_LABEL.search(mark["attributes"] or "")
        label = _label(written[1]) if written else "python"
        _, on_one_line, following = line.lower().rpartition(closer)
        if not on_one_line:
            if self._before(mark.start()).strip() and line.strip() and not _STATEMENT.match(f" {line}"):
                return start
        elif name == "code" and not written:
            # Inside a sentence, <code> only quotes a name, as it does in HTML.
            if following.replace("</pre>", "").strip() or line.lower().count(closer) > 1:
                return start
            label = ""
        return self._block(mark.start(), start, self._end_of_python(start, name), label, f"\n{closer}", "")

    def _block(
        self, opening: int, start: int, end: tuple[int, int], label: str, closer: str, margin: str
    ) -> int:
        first, newline, others = self.text[start : end[0]].partition("\n")
        body = _dedent(first.lstrip() + newline + others, margin)
        block = Block(label, body, self.text[opening : end[1]], closer if end[0] == end[1] else "")
        return self._take(opening, end[1], block)

    def _end_of_python(self, position: int, opener: str) -> tuple[int, int]:
        """The span of the closing delimiter, which is empty if the block was left open."""
        while mark := _IN_PYTHON.search(self.text, position):
            position = mark.end()
            if quote := mark["long"] or mark["short"]:
                position = self._end_of_string(position, quote)
            elif mark["comment"]:
                comment = _COMMENT.match(self.text, position)
                assert comment
                position = comment.end()
            elif mark["thought"]:
                return mark.start(), mark.start()
            elif mark["tag"]:
                if mark["tag"].lower() == opener:
                    return mark.span()
            elif mark["fence"][0] == opener[0] and (opener[0] == "`" or not self._after(position).strip()):
                return (mark.start(), mark.start()) if self._opens_another(mark) else mark.span()
        return len(self.text), len(self.text)

    def _end_of_string(self, position: int, quote: str) -> int:
        """Skip a string. An unclosed quote does not start one, unless the length limit cut off the reply."""
        if position < self.searched.get(quote, 0):
            return position
        rest = _rest_of_string(quote).match(self.text, position)
        assert rest
        if rest[1] or (self.cut_off and rest.end() >= len(self.text) - 1):
            return rest.end()
        self.searched[quote] = rest.end()
        return position

    def _end_of_text(self, position: int, fence: str, label: str) -> tuple[int, int]:
        depth, quotes_reasoning = 0, False
        for mark in _IN_TEXT.finditer(self.text, position):
            if mark["think"]:
                quotes_reasoning = True
            elif mark["thought"]:
                if not quotes_reasoning and not self._before(mark.start()).strip():
                    return mark.start(), mark.start()
            elif not mark["fence"].startswith(fence):
                continue
            elif self._opens_another(mark):
                if label not in _NESTING_LABELS and label != "python":
                    return mark.start(), mark.start()
                depth += 1
            elif not self._before(mark.start()).strip(" \t>") or not self._after(mark.end()).strip():
                if not depth:
                    return mark.span()
                depth -= 1
        return len(self.text), len(self.text)

    def _opens_another(self, fence: re.Match[str]) -> bool:
        label = self._after(fence.end()).rstrip()
        return label.isascii() and label.isalnum() and not self._before(fence.start()).strip()
