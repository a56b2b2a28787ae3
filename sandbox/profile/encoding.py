"""Find a text file's encoding, and load only its start when it is too long to load whole."""

import codecs
import gzip
import os
import re
from collections import Counter
from dataclasses import dataclass

from charset_normalizer import from_bytes

from sandbox.profile.plan import SAMPLE_BYTES, NoTable, Unreadable

_SCAN_BYTES = 256 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


@dataclass
class Text:
    text: str
    encoding: str
    warning: str = ""
    damaged: bool = False
    lines: int | None = None
    """The lines of the whole file, set only when `text` is a part of it."""
    estimated: bool = False


def read_text(path: str) -> Text:
    packed = path.lower().endswith(".gz")
    with gzip.open(path) if packed else open(path, "rb") as file:
        head = file.read(SAMPLE_BYTES)
        evidence, last, size, breaks = head, b"", len(head), _breaks(head)
        while size < _SCAN_BYTES and (chunk := file.read(SAMPLE_BYTES) + file.readline(1 << 16)):
            # The first accent or Chinese character may come long after the start.
            evidence = chunk if evidence.isascii() and b"\0" not in head else evidence
            last, size, breaks = chunk, size + len(chunk), breaks + _breaks(chunk)
        unseen = bool(file.read(1))
    found = _detect(evidence, partial=bool(last))
    if evidence is not head:
        found.text = head.decode("ascii")
    if last:
        found.text = _whole_records(found.text)
        found.estimated = unseen or found.encoding.startswith(("utf-16", "utf-32"))
        found.lines = breaks + (not last.rstrip(b"\0").endswith((b"\n", b"\r")))
        if unseen and not packed:
            found.lines = breaks * os.path.getsize(path) // size
    if not found.text.strip("\ufeff \t\r\n\0"):
        raise Unreadable("the file is empty")
    if len(re.findall(r"[\x00-\x08\x0e-\x19]", found.text[:4000])) > len(found.text[:4000]) / 50:
        raise NoTable("binary data of an unknown format")
    return found


def last_lines(path: str, encoding: str) -> list[str]:
    with open(path, "rb") as file:
        mark = file.read(2) if encoding == "utf-16" else b""
        file.seek(max(0, os.path.getsize(path) - 16384) // 4 * 4)
        return (mark + file.read()).decode(encoding, "replace").splitlines()[1:][-5:]


def _breaks(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def _whole_records(text: str) -> str:
    end = len(text)
    for _ in range(200):
        end = max(text.rfind("\n", 0, end), text.rfind("\r", 0, end))
        if end < 0:
            raise Unreadable("its first line is megabytes long")
        if text.count('"', 0, end) % 2 == 0:
            break
    return text[: end + 1]


def _decode(data: bytes, encoding: str, partial: bool) -> str | None:
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data, final=not partial)
    except UnicodeError:
        return None


def _detect(data: bytes, partial: bool) -> Text:
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None) or _wide(data)
    if (text := _decode(data, marked or "utf-8", partial)) is not None:
        return Text(text, marked or "utf-8")
    loose = data[: 1 << 20].decode("utf-8", "replace")
    if marked or len(re.findall(r"[^\x00-\x7f\ufffd]", loose)) > 4 * loose.count("\ufffd"):
        return _damaged(data, marked or "utf-8")
    # Detectors that work from statistics often miss on a table with only a few words in it.
    guesses = [
        (_likeness(text, name), Text(text, name))
        for name in ("gb18030", "cp1252", "big5", "cp950", "big5hkscs")
        if (text := _decode(data, name, partial)) is not None
    ]
    score, best = max(guesses, key=lambda guess: guess[0], default=(0.0, None))
    if best and score >= 0.6:
        return best
    loose = data.decode("gb18030", "replace")
    if loose.count("\ufffd") * 20 < len(re.findall(r"[一-鿿]", loose)) and _likeness(loose, "gb18030") > 0.8:
        return _damaged(data, "gb18030")
    match = from_bytes(data[: 1 << 18]).best()
    name = match.encoding if match else best.encoding if best else "latin-1"
    if (text := _decode(data, name, partial)) is None:
        return _damaged(data, name)
    return Text(text, name, f"The encoding {name!r} is a guess; check that the text looks right.")


def _damaged(data: bytes, name: str) -> Text:
    warning = f"Some bytes are not valid {name}; they are read as '\ufffd'."
    return Text(data.decode(name, "replace"), name, warning, damaged=True)


def _wide(data: bytes) -> str | None:
    """UTF-16 that has no mark shows by the zero byte beside each ASCII character."""
    even, odd = data[0:4000:2].count(0), data[1:4000:2].count(0)
    if max(even, odd) < max(2, len(data[:4000]) / 20) or min(even, odd) * 3 > max(even, odd):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _likeness(text: str, encoding: str) -> float:
    """The share of the non-ASCII text that is ordinary for the languages written in this encoding."""
    if encoding == "cp1252":
        runs = [run for run, _ in zip(re.finditer(r"[^\x00-\x7f]+", text), range(2000), strict=False)]
        return sum(_western(run) for run in runs) / max(1, len(runs))
    counts = Counter(re.sub(r"[\x00-\x7f]+", "", text)[:5000])
    score = sum(count * _common(char, encoding) for char, count in counts.items())
    return score / max(1, counts.total())


def _western(run: re.Match[str]) -> bool:
    chars, around = run[0], run.string[max(0, run.start() - 1) : run.end() + 1]
    if len(chars) == 1:
        return chars not in "¤¦¨¬¯¸"
    in_word = re.search("[A-Za-z]", around) is not None
    return len(chars) <= 3 and all(c in "€£\xa0–—‘’“”…«»" or (in_word and c.isalpha()) for c in chars)


def _common(char: str, encoding: str) -> float:
    simplified, traditional = char.encode("gb2312", "ignore"), char.encode("big5", "ignore")
    if char in "，。、：；！？（）《》“”—…·％￥¥－．／　" or "０" <= char <= "９":
        return 1.0
    everyday = b"\xa4\x40" <= traditional <= b"\xc6\x7e"
    if encoding != "gb18030":
        return 0.99 if everyday else 0.2
    if b"\xb0\xa1" <= simplified <= b"\xd7\xfe":
        return 1.0
    return 0.7 if everyday else 0.5 if simplified >= b"\xd8" else 0.0
