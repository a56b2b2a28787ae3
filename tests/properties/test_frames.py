"""However the bytes are split or damaged, the frame reader returns whole frames or drops the connection."""

import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact.runtime.channel import Channel, ConnectionLost, FilesFrame

pytestmark = pytest.mark.quick

FIELDS = st.sampled_from(["value", "output", "files", "digest", "name", "arguments", "ended", "size"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS | st.text(), inner, max_size=3),
    max_leaves=8,
)
KINDS = st.sampled_from(["output", "files", "chunk", "fetch", "call", "done"])


class Wire:
    """A socket that gives its bytes `step` at a time, and then ends."""

    def __init__(self, data, step):
        self._pieces = (data[start : start + step] for start in range(0, len(data), step))

    def settimeout(self, seconds):
        pass

    def recv(self, size):
        return next(self._pieces, b"")


def frame(head, body=b""):
    text = json.dumps(head).encode()
    return struct.pack(">II", len(text), len(body)) + text + body


def multiplexed(data, size=1000, noise=b""):
    pieces = (data[start : start + size] for start in range(0, len(data), size))
    parts = (part for piece in pieces for part in ((1, piece), (2, noise)))
    return b"".join(struct.pack(">BxxxI", stream, len(part)) + part for stream, part in parts)


def read_all(data, step=1000):
    channel, frames = Channel(Wire(data, step)), []
    with pytest.raises(ConnectionLost):
        while True:
            frames.append(channel.receive(60))
    return frames


@given(st.lists(st.binary()), st.integers(1, 99), st.integers(1, 99), st.binary(), st.integers(0, 20))
def test_whole_frames_survive_any_cutting(bodies, size, step, noise, missing):
    data = b"".join(frame({"kind": "chunk", "turn": n}, body) for n, body in enumerate(bodies))
    frames = read_all(multiplexed(data[: len(data) - missing], size, noise), step)
    assert [(head.turn, body) for head, body in frames] == list(enumerate(bodies[:-1] if missing else bodies))


@given(st.binary(), st.booleans())
def test_noise_gives_no_frame(noise, wrapped):
    assert read_all(multiplexed(noise) if wrapped else noise) == []


@given(KINDS, st.dictionaries(FIELDS, JSON))
def test_any_fields_give_that_kind_of_frame_or_none(kind, fields):
    frames = read_all(multiplexed(frame({**fields, "kind": kind, "turn": 1})))
    assert [head.kind for head, _ in frames] in ([], [kind])


@given(st.lists(st.sampled_from(["..", ".", "", "a", "数", "\0"]), min_size=1, max_size=4))
def test_only_paths_inside_the_workspace_pass(parts):
    frames = read_all(multiplexed(frame({"kind": "files", "turn": 1, "files": {"/".join(parts): {}}})))
    assert [type(head) for head, _ in frames] == [FilesFrame] * (set(parts) <= {"a", "数"})


def test_deep_nesting_is_refused():
    head = b'{"kind": "done", "turn": 1, "value": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    assert read_all(multiplexed(struct.pack(">II", len(head), 0) + head)) == []
