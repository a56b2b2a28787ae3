"""The name of a downloaded file. The server suggests it, so it is made harmless."""

import mimetypes
import posixpath
import re
import unicodedata
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from codeact.encoding import decode_text

_MAX_BYTES = 200
_PARAMETER = re.compile(rb';\s*(filename\*?)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))', re.I)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)


def file_name(url_path: bytes, disposition: bytes = b"", content_type: str = "") -> str:
    """One visible name with no folder in it: the header's if it has one, or else the end of the URL's path."""
    names = map(_harmless, (_suggested(disposition), _text(url_path.partition(b"?")[0])))
    name = next(filter(None, names), "download")
    stem, suffix = posixpath.splitext(name)
    if len(suffix) > 16:
        stem, suffix = name, ""
    suffix = suffix or _suffix(content_type)
    return stem.encode()[: _MAX_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix


def _suggested(disposition: bytes) -> str:
    found = {
        name.lower(): re.sub(rb'\\(")', rb"\1", quoted) or bare.strip()
        for name, quoted, bare in _PARAMETER.findall(b";" + disposition)
    }
    with suppress(KeyError, LookupError, ValueError):
        charset, _, encoded = found[b"filename*"].split(b"'", 2)
        return unquote_to_bytes(encoded).decode(charset.decode() or "utf-8")
    return _text(found.get(b"filename", b""))


def _text(raw: bytes) -> str:
    """Chinese servers send UTF-8 or GBK, with or without percent signs, and say nothing of which."""
    data = unquote_to_bytes(raw)
    return decode_text(data) or data.decode("latin-1")


def _harmless(suggestion: str) -> str:
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", suggestion))[-1]
    seen = "".join(c for c in re.sub(r"\s", " ", last) if not unicodedata.category(c).startswith("C"))
    name = re.sub(r'[<>:"|?*]', "_", seen).lstrip(" .-~$").rstrip(" .")
    return f"_{name}" if _WINDOWS_DEVICE.match(name) else name


def _suffix(content_type: str) -> str:
    kind = content_type.partition(";")[0].strip().lower()
    return "" if kind == "application/octet-stream" else mimetypes.guess_extension(kind) or ""
