"""The wire format: two big-endian lengths, a JSON object, and a body of raw bytes."""

import json
import os
import struct
from collections.abc import Callable
from typing import Any

Frame = dict[str, Any]

CHUNK = 1 << 20
MAX_HEAD = 16 << 20
_MAX_VALUES, _MAX_DEPTH = 400_000, 100
_LENGTHS = struct.Struct(">II")


def encode(frame: Frame, body: bytes | memoryview = b"") -> bytes:
    head = json.dumps(frame, ensure_ascii=False, default=str).encode(errors="replace")
    if len(head) > MAX_HEAD:
        raise ValueError(f"{len(head):,} bytes of JSON is over the limit of {MAX_HEAD:,}")
    return b"".join((_LENGTHS.pack(len(head), len(body)), head, body))


def check_shape(value: object) -> None:
    """Raise `ValueError` for JSON that is larger or deeper than the host will parse."""
    level, count = [value], 0
    for _ in range(_MAX_DEPTH):
        lists = [item for item in level if isinstance(item, list)]
        lists += [[*item, *item.values()] for item in level if isinstance(item, dict)]
        if (count := count + sum(map(len, lists))) > _MAX_VALUES:
            raise ValueError(f"it holds more than {_MAX_VALUES:,} values")
        if not (level := [item for items in lists for item in items]):
            return
    raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")


def decode(read: Callable[[int], bytes]) -> tuple[Frame, bytes]:
    """Read one frame. Raises `EOFError` if the stream ends, and `ValueError` if the data is not a frame."""
    head, body = _LENGTHS.unpack(_exactly(read, _LENGTHS.size))
    if head > MAX_HEAD or body > CHUNK:
        raise ValueError("oversized frame")
    frame = json.loads(_exactly(read, head))
    if not isinstance(frame, dict):
        raise ValueError("not a frame")
    return frame, _exactly(read, body)


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def _exactly(read: Callable[[int], bytes], size: int) -> bytes:
    parts = []
    while size:
        part = read(size)
        if not part:
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)
