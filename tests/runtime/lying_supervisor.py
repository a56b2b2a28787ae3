"""A fake supervisor. A cell's code is the false reply to send, and `then` sets one for the next request."""

import json
import struct
import sys

from blake3 import blake3

from sandbox.lockdown import describe

turn, planned = 0, [f"send('done', value={{'lockdown': {describe()}}})"]


def raw(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send(kind, body=b"", **fields):
    head = json.dumps({"kind": kind, "turn": turn, **fields}).encode()
    raw(struct.pack(">II", len(head), len(body)) + head + body)


def claim(path, content=b"", size=None):
    chunks = [blake3(content).hexdigest()] if content else []
    send("files", files={path: {"size": size or len(content), "chunks": chunks}})


def then(lie):
    planned.append(lie)
    send("done")


while lengths := sys.stdin.buffer.read(8):
    head, body = struct.unpack(">II", lengths)
    order = json.loads(sys.stdin.buffer.read(head + body)[:head])
    if "turn" in order:
        turn = order["turn"]
        exec(order.get("code") or (planned.pop() if planned else "send('done')"))
