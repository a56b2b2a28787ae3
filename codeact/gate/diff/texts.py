"""Reads parts of a text file in whatever encoding it has."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, Self

from codeact.encoding import detect_encoding
from codeact.gate.diff.lines import Excerpt

_SAMPLE = 1 << 16
_EXCERPT = 2 << 20
_CHUNK = 1 << 20
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class TextFile:
    """An open file, with its encoding and the length of its byte order mark."""

    file: BinaryIO
    size: int
    encoding: str
    mark: int

    @classmethod
    def open(cls, file: BinaryIO, offset: int) -> Self | None:
        """The file as text, or None if it is binary. `offset` is the place that will be shown."""
        size = file.seek(0, 2)
        head = _read(file, 0, _SAMPLE)
        sample = head
        if head.isascii() and b"\0" not in head and size > _SAMPLE:
            # Plain ASCII at the start says nothing of the rest.
            later = _read(file, max(0, offset - _SAMPLE), _EXCERPT)
            first = re.search(rb"[\x80-\xff]", later)
            sample = later[max(0, first.start() - 1) :][:_SAMPLE] if first else head
        if size > _SAMPLE and b"\0" not in sample:
            # The sample may end inside a character.
            sample = sample.rpartition(b"\n")[0] or sample
        found = detect_encoding(sample) or (detect_encoding(head) if head.isascii() else None)
        return cls(file, size, *found) if found else None

    @property
    def form(self) -> str:
        return self.encoding.upper() + (" with a byte order mark" if self.mark else "")

    def chunks(self, start: int, stop: int) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)("backslashreplace")
        stop = min(stop, self.size)
        for at in range(max(start, self.mark), stop, _CHUNK):
            data = _read(self.file, at, min(_CHUNK, stop - at))
            yield decoder.decode(data, final=at + len(data) >= self.size)

    def text(self, start: int = 0, length: int = _EXCERPT) -> str:
        return "".join(self.chunks(start, start + length))

    def excerpt(self, start: int) -> Excerpt:
        lines = _LINE_END.split(self.text(start))
        cut = start + _EXCERPT < self.size
        if not lines[-1]:
            lines.pop()
        return Excerpt(lines, sum(chunk.count("\n") for chunk in self.chunks(0, start)), cut)

    def line_endings(self) -> str:
        text = self.text()
        text = text.removesuffix("\r") if self.size > _EXCERPT else text
        both = text.count("\r\n")
        counts = {"CRLF": both, "LF": text.count("\n") - both, "CR": text.count("\r") - both}
        return " and ".join(name for name, count in counts.items() if count)

    def ends_a_line(self) -> bool:
        ends = tuple(end.encode(self.encoding) for end in "\r\n")
        return _read(self.file, max(0, self.size - 4), 4).endswith(ends)


def shared_start(old: TextFile | None, new: TextFile | None, offset: int) -> int:
    """Where to start reading both files so as to see the difference at `offset`."""
    if not old or not new or max(old.size, new.size) <= _EXCERPT or offset < _SAMPLE:
        return 0
    start = (offset - _SAMPLE) // 4 * 4
    newline = "\n".encode(old.encoding)
    found = _read(old.file, start, offset - start).rfind(newline)
    return start + found + len(newline) if found >= 0 and found % len(newline) == 0 else start


def compare_form(old: TextFile, new: TextFile) -> list[str]:
    """The changes that a comparison of lines would not show."""
    notes = []
    if old.form != new.form:
        notes.append(f"Encoding: {old.form} → {new.form}")
    was, now = old.line_endings(), new.line_endings()
    if was and now and was != now:
        notes.append(f"Line endings: {was} → {now}")
    if old.size and new.size and old.ends_a_line() != new.ends_a_line():
        notes.append(f"The line break at the end was {'added' if new.ends_a_line() else 'removed'}.")
    return notes


def _read(file: BinaryIO, start: int, length: int) -> bytes:
    file.seek(start)
    return file.read(length)
