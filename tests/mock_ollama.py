"""A loopback server that speaks as Ollama does, and as OpenAI does under /v1.

with MockOllama(["Hello", Turn(status=500, error="boom")]) as server:
    Model("m", base_url=server.url)
"""

import json
import re
import select
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Turn:
    """The answer to one chat request."""

    text: str = ""
    thinking: str = ""
    tool_calls: tuple = ()  # of (name, arguments)
    reason: str = "stop"
    prompt_tokens: int = 20
    status: int = 200
    error: str = ""  # with status 200, it arrives after the text
    ending: str = "done"  # or "cut", "early", "silence", "endless"


class MockOllama(ThreadingHTTPServer):
    """`chats` holds each chat request's body, and `requests` each path and body. A turn may be a function."""

    def __init__(self, turns=(), *, models=None, capabilities=("completion", "tools"), window=32768):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.turns = list(turns)
        self.models = models  # None has every model
        self.capabilities, self.window = capabilities, window
        self.can_pull = True
        self.chats, self.requests = [], []
        self.waiting, self.disconnected, self.closing = (
            threading.Event(),
            threading.Event(),
            threading.Event(),
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_GET(self):
        self.send_json(200, {"version": "0.24.0"})

    def do_HEAD(self):
        self.send_response(404)
        self.end_headers()

    def do_POST(self):
        server, raw = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        body = raw if "/blobs/" in self.path else json.loads(raw)
        server.requests.append((self.path, body))
        if "/blobs/" in self.path:
            self.send_json(201, {})
        elif self.path == "/api/pull" and not server.can_pull:
            self.send_json(200, {"error": "pull model manifest: no such host"})
        elif self.path in ("/api/pull", "/api/create"):
            server.models.append(body["model"])
            self.send_json(200, {"status": "success"})
        elif server.models is not None and body["model"] not in server.models:
            self.send_json(404, {"error": f"model '{body['model']}' not found"})
        elif self.path == "/api/show":
            info = {"general.architecture": "llama", "llama.context_length": server.window}
            self.send_json(200, {"capabilities": server.capabilities, "model_info": info})
        else:
            server.chats.append(body)
            turn = (
                server.turns.pop(0) if server.turns else Turn(status=400, error="the mock has no more turns")
            )
            turn = turn(body) if callable(turn) else turn
            self.chat(Turn(turn) if isinstance(turn, str) else turn)

    def send_json(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def chat(self, turn):
        if turn.status != 200:
            return self.send_json(turn.status, {"error": turn.error})
        if turn.ending == "silence" and not turn.text:
            return self.wait_for_hang_up()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        *pieces, last = (_openai if self.path.startswith("/v1") else _ollama)(turn)
        for piece in pieces:
            self.send_piece(piece)
        if turn.ending in ("silence", "endless"):
            return self.wait_for_hang_up(pieces if turn.ending == "endless" else ())
        if turn.ending == "done":
            self.send_piece({"error": turn.error} if turn.error else last)
        if turn.ending != "cut":
            self.wfile.write(b"0\r\n\r\n")
        self.close_connection = turn.ending == "cut" or self.close_connection
        return None

    def send_piece(self, piece):
        line = json.dumps(piece)
        data = (f"data: {line}\n\n" if self.path.startswith("/v1") else f"{line}\n").encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def wait_for_hang_up(self, repeating=()):
        self.server.waiting.set()
        self.close_connection = True
        with suppress(OSError):
            while not self.server.closing.is_set() and not select.select([self.connection], [], [], 0.01)[0]:
                for piece in repeating:
                    self.send_piece(piece)
        self.server.disconnected.set()


def _words(turn):
    return re.findall(r"\S+\s*|\s+", turn.text)


def _ollama(turn):
    messages = [{"thinking": turn.thinking}] if turn.thinking else []
    messages += [{"content": word} for word in _words(turn)]
    messages += [{"tool_calls": [{"function": {"name": n, "arguments": a}}]} for n, a in turn.tool_calls]
    blank = {"role": "assistant", "content": ""}
    counts = {"prompt_eval_count": turn.prompt_tokens, "eval_count": len(messages)}
    return [
        *({"message": blank | message, "done": False} for message in messages),
        {"message": blank, "done": True, "done_reason": turn.reason, **counts},
    ]


def _openai(turn):
    deltas = [{"content": word} for word in _words(turn)]
    for index, (name, arguments) in enumerate(turn.tool_calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        deltas.append({"tool_calls": [{"index": index, "id": f"c{index}", "function": {"name": name}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": t}}]} for t in (text[:3], text[3:])
        ]
    usage = {"prompt_tokens": turn.prompt_tokens, "completion_tokens": len(deltas)}
    return [
        *({"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]} for delta in deltas),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": turn.reason}], "usage": usage},
    ]
