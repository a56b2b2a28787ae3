"""Sends bytes to the host and fetches them back, in chunks named by their hash."""

import io
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from blake3 import blake3

from sandbox import link
from sandbox.frames import CHUNK
from sandbox.messages import Message
from sandbox.namespace import watchdog

# Data smaller than this is stored inside the snapshot's index rather than in a chunk of its own.
SMALL = 1 << 15

Stored = bytes | list[str]


class TooLarge(Exception):
    """The variables exceed the size allowed for a snapshot."""


class Sender:
    """Sends chunks to the host, up to `room` bytes. `named` lists every chunk that the snapshot uses."""

    def __init__(self, held: Iterable[str], room: int, tick: Callable[[], None]) -> None:
        self._held, self.room, self.tick = set(held), room, tick
        self.named: list[str] = []

    def holds(self, digests: Iterable[str]) -> bool:
        """Whether the host has all these chunks."""
        return self._held.issuperset(digests)

    def send(self, data: Any) -> list[str]:
        """Split a contiguous buffer into chunks, send those that the host lacks, and return their hashes."""
        view, digests = memoryview(data).cast("B"), []
        for start in range(0, len(view), CHUNK):
            chunk = view[start : start + CHUNK]
            digest = blake3(chunk).hexdigest()
            self.room -= len(chunk)
            if self.room < 0:
                raise TooLarge(Message("too large to save"))
            if digest not in self._held:
                link.request("chunk", chunk)
                self._held.add(digest)
            digests.append(digest)
            self.tick()
        self.named += digests
        return digests


class Writer:
    """The file that a pickler writes to. It holds at most about a chunk."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self.discard()

    def write(self, data: Any) -> None:
        view = data.raw() if hasattr(data, "raw") else memoryview(data)
        for start in range(0, len(view), CHUNK):
            self._pending += view[start : start + CHUNK]
            if len(self._pending) >= CHUNK:
                self._digests += self._sender.send(self._pending[:CHUNK])
                del self._pending[:CHUNK]
        self._sender.tick()

    def finish(self) -> Stored:
        """Finish a variable.

        Each variable starts a new chunk, so one that grows does not change the others' chunks.
        """
        pending, digests = bytes(self._pending), self._digests
        self.discard()
        return digests + self._sender.send(pending) if digests or len(pending) >= SMALL else pending

    def discard(self) -> None:
        self._pending = bytearray()
        self._digests: list[str] = []


def fetch(digests: Iterable[str]) -> Iterator[bytes]:
    for digest in digests:
        watchdog.tick()
        yield link.request("fetch", digest=digest)[1]


def fill(target: Any, digests: list[str]) -> None:
    """Fetch the chunks into a writable buffer."""
    view, start = memoryview(target).cast("B"), 0
    for chunk in fetch(digests):
        view[start : start + len(chunk)] = chunk
        start += len(chunk)


def reader(parts: Iterable[Stored]) -> io.BufferedReader:
    """A file that reads the parts in order, and fetches each chunk only when it is needed."""
    pieces = (piece for part in parts for piece in ([part] if isinstance(part, bytes) else fetch(part)))
    return io.BufferedReader(_Joined(pieces))


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(target), len(self._rest))
        target[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
