"""Fetches a URL for `download`, and picks a safe name for the file.

The host's IP addresses are checked again after each redirect, and we connect only to an address that was checked.
"""

import mimetypes
import posixpath
import re
import socket
import time
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO
from urllib.parse import unquote_to_bytes

import httpx

from codeact.errors import FileError, UsageError, os_reason
from codeact.messages import Message, text_of
from codeact.runtime.backends.limits import spell_size
from codeact.text import decode_text

MAX_REDIRECTS = 10
_CONNECT_SECONDS = 10
_PIECE = 1 << 20
_HEADERS = {"User-Agent": "codeact", "Accept": "*/*", "Accept-Encoding": "identity"}

_MAX_BYTES = 200
_PARAMETER = re.compile(rb';\s*(filename\*?)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))', re.I)
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.I)


@dataclass(frozen=True)
class Fetch:
    """One download, limited to `max_bytes` and to a `deadline` on the monotonic clock.

    `refusal` is called with a host and one of its IP addresses. It returns a reason if that address is forbidden.
    """

    refusal: Callable[[str, str], str | None]
    max_bytes: int
    deadline: float

    def into(self, file: BinaryIO, url: str) -> str:
        """Write the body into `file`, and return a name for it."""
        try:
            target = httpx.URL(url.strip())
            for _ in range(MAX_REDIRECTS + 1):
                with self._get(_checked(target)) as response:
                    if not response.has_redirect_location:
                        return self._save(response, target, file)
                    target = target.join(response.headers["location"])
        except (httpx.InvalidURL, UnicodeError) as error:
            raise UsageError(
                Message("Cannot download {url!r}: that is not a valid URL ({error}).", url=url, error=error)
            ) from None
        except httpx.TimeoutException:
            raise TimeoutError from None
        except (httpx.HTTPError, zlib.error) as error:
            raise FileError(Message("Cannot download {url}: {error}", url=url, error=error)) from None
        raise FileError(
            Message(
                "Cannot download {url}: it redirects more than {max_redirects} times.",
                url=url,
                max_redirects=MAX_REDIRECTS,
            )
        )

    @contextmanager
    def _get(self, url: httpx.URL) -> Iterator[httpx.Response]:
        # A bare transport uses no cookies, .netrc or proxy. A proxy would resolve the name again, bypassing our check.
        with httpx.HTTPTransport() as transport, closing(self._send(transport, url)) as response:
            yield response

    def _send(self, transport: httpx.HTTPTransport, url: httpx.URL) -> httpx.Response:
        host = url.raw_host.decode()
        failure: str = Message("it has no address")
        for address in self._addresses(host):
            left = self._seconds_left()
            timeout = httpx.Timeout(left, connect=min(left, _CONNECT_SECONDS))
            request = httpx.Request(
                "GET",
                url.copy_with(host=address),
                headers={"Host": url.netloc.decode(), **_HEADERS},
                extensions={"sni_hostname": host, "timeout": timeout.as_dict()},
            )
            try:
                return transport.handle_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = text_of(error)
        raise FileError(Message("Cannot connect to {host}: {failure}.", host=host, failure=failure))

    def _addresses(self, host: str) -> list[str]:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError as error:
            raise FileError(
                Message(
                    "Cannot find the host {host}: {reason}. Check the URL.",
                    host=host,
                    reason=os_reason(error),
                )
            ) from None
        addresses = list(dict.fromkeys(str(place[0]) for *_, place in found))
        for address in addresses:
            if refusal := self.refusal(host, address):
                raise FileError(refusal)
        return addresses

    def _save(self, response: httpx.Response, url: httpx.URL, file: BinaryIO) -> str:
        if not response.is_success:
            status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
            raise FileError(
                Message(
                    "Cannot download {url}: the server answered {status}.", url=url, status=status.strip()
                )
            )
        disposition = next((v for k, v in response.headers.raw if k.lower() == b"content-disposition"), b"")
        name = file_name(url.raw_path, disposition, response.headers.get("content-type", ""))
        if (length := response.headers.get("content-length", "")).isdecimal():
            self._check_size(int(length))
        for piece in _decoded(self._received(response), response.headers.get("content-encoding", ""), name):
            self._check_size(file.tell() + len(piece))
            file.write(piece)
        return name

    def _received(self, response: httpx.Response) -> Iterator[bytes]:
        for piece in response.iter_raw():
            self._seconds_left()
            self._check_size(response.num_bytes_downloaded)
            yield piece

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise FileError(
                Message(
                    "The file is larger than {limit}, so it was not downloaded. The user can raise the "
                    "limit with CODEACT_DOWNLOAD_SIZE or downloader(size=...).",
                    limit=spell_size(self.max_bytes),
                )
            )

    def _seconds_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left


def _checked(url: httpx.URL) -> httpx.URL:
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 1 << 16:
        raise UsageError(
            Message("Only http:// and https:// URLs can be downloaded, and {url!r} is not one.", url=str(url))
        )
    if b"%" in url.raw_host:
        raise httpx.InvalidURL(Message("its host is malformed"))
    if url.userinfo:
        raise UsageError(
            Message(
                "The URL for {host} contains a user name or a password, which downloads do not send.",
                host=url.host,
            )
        )
    return url


def _decoded(pieces: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    """Decompress a body that the server compressed against our request. Work in pieces, since it may be huge."""
    if encoding.lower() not in ("gzip", "x-gzip", "deflate", "br", "zstd") or name.endswith((".gz", ".tgz")):
        yield from pieces
        return
    if encoding.lower() in ("br", "zstd"):
        raise FileError(
            Message(
                "The server compressed {name} with {encoding}, although it was asked not to.",
                name=name,
                encoding=encoding,
            )
        )
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    for piece in pieces:
        while piece and not inflater.eof:
            yield inflater.decompress(piece, _PIECE)
            piece = inflater.unconsumed_tail
    yield inflater.flush()
    if not inflater.eof or inflater.unused_data:
        raise zlib.error(Message("its compressed body is damaged"))


def file_name(url_path: bytes, disposition: bytes = b"", content_type: str = "") -> str:
    """A safe file name, from the Content-Disposition header or else from the end of the URL's path."""
    names = map(_safe_name, (_suggested(disposition), _text(url_path.partition(b"?")[0])))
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
    """Decode a file name. Chinese servers send UTF-8 or GBK, percent-encoded or not, without saying which."""
    data = unquote_to_bytes(raw)
    return decode_text(data) or data.decode("latin-1")


def _safe_name(suggestion: str) -> str:
    last = re.split(r"[/\\]", unicodedata.normalize("NFC", suggestion))[-1]
    seen = "".join(c for c in re.sub(r"\s", " ", last) if not unicodedata.category(c).startswith("C"))
    name = re.sub(r'[<>:"|?*]', "_", seen).lstrip(" .-~$").rstrip(" .")
    return f"_{name}" if _WINDOWS_DEVICE.match(name) else name


def _suffix(content_type: str) -> str:
    kind = content_type.partition(";")[0].strip().lower()
    return "" if kind == "application/octet-stream" else mimetypes.guess_extension(kind) or ""
