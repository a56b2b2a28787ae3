"""Decodes untrusted bytes, and escapes untrusted text so that it is safe to display."""

import codecs
import re
import unicodedata

_SUSPECT = re.compile(r"[^\x20-\x7e]")
_INVISIBLE = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp"}
# Letters and marks that draw nothing, and so could hide in a name.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0\ufe00-\ufe0e\U000e0100-\U000e01ef]")

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CANDIDATES = ["gb18030", "big5", "cp932", "cp949", "cp1252", "cp1251", "cp1250"]
# Statistics fail on a table with a few words in it, so these two are told by their usual bytes.
_WESTERN = rb"[\x80\x85\x91-\x97\x9c\xa0\xa3\xa9\xab\xb0\xb2\xb5\xba\xbb\xc0-\xff]"
_USUAL_BYTES = {
    "cp1252": re.compile(rb"(?:[\x01-\x7f]|%s{1,2}(?![\x80-\xff]))*+" % _WESTERN),
    "big5": re.compile(rb"(?:[\x01-\x7f]|[\xa1-\xc6][\x40-\x7e\xa1-\xfe])*+"),
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


def visible(text: str, keep: str = "\n\t") -> str:
    """Escape control characters, terminal escapes and bidirectional overrides, except those in `keep`."""

    def spell(found: re.Match[str]) -> str:
        character = found[0]
        hidden = unicodedata.category(character) in _INVISIBLE or _BLANK.match(character)
        return ascii(character)[1:-1] if hidden and character not in keep else character

    return _SUSPECT.sub(spell, text)


def one_line(text: str) -> str:
    """Like `visible`, but line breaks and tabs are escaped too."""
    return visible(text, keep="")


def fenced(text: str, label: str = "") -> str:
    """The text in a Markdown code block, with a fence that nothing inside can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}{label}\n{text}\n{fence}"


def listed(names: list[str], most: int = 10) -> str:
    """The first `most` names, escaped and joined by commas, and how many more there are."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(one_line(name) for name in names[:most]) + rest


def detect_encoding(data: bytes) -> tuple[str, int] | None:
    """The encoding and the length of the byte order mark, or None for binary data."""
    from charset_normalizer import from_bytes

    for mark, name in _MARKS.items():
        if data.startswith(mark):
            return name, len(mark)
    # The library gives up at one damaged byte, and takes a few Chinese words for another language.
    for name, common_part in (("utf-8", "utf-8"), ("gb18030", "gb2312")):
        text = data.decode(common_part, "replace")
        damaged, beyond_ascii = text.count("\ufffd"), len(text) - len(text.encode("ascii", "ignore"))
        # A few control characters must not turn a script into "binary", whose content nobody is shown.
        if damaged * 20 <= beyond_ascii and len(_CONTROL.findall(text)) <= max(1, len(text) // 10):
            return name, 0
    for name, pattern in _USUAL_BYTES.items():
        if pattern.fullmatch(data) and not _CONTROL.search(data.decode("latin-1")):
            return name, 0
    # Almost any bytes are valid UTF-16, so without a mark it needs a line break.
    wide = [name for name in ("utf-16-le", "utf-16-be") if "\n".encode(name) in data]
    candidates = wide if b"\0" in data else _CANDIDATES
    if not candidates:
        return None
    best = from_bytes(data, cp_isolation=candidates, preemptive_behaviour=False).best()
    return (codecs.lookup(best.encoding).name, 0) if best else None


def decode_text(data: bytes) -> str | None:
    """The data as text, or None if it is binary."""
    found = detect_encoding(data)
    return data[found[1] :].decode(found[0], "replace") if found else None
