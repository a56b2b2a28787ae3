"""Many sessions at once through the server, on loopback, with a scripted model.

    python benchmarks/server_load.py --sessions 20

Each session uploads a file of its own, asks a question, has a flagged cell approved, downloads the result and
runs some cells, all while it follows its events. One session alone does the same first, for comparison.
The exit status is 1 if any session got a wrong result, or a container was left.
"""

import argparse
import json
import os
import resource
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
from langchain_core.messages import BaseMessage

from codeact import Agent, Limits
from codeact.runtime.backends.docker.engine import client
from codeact.testing import ScriptedModel
from codeact.web.server import Server

MOST_SESSIONS = 50
PATIENCE = 600
CODE = "total = sum(map(int, open('numbers.txt')))\nopen('numbers.txt', 'w').write(str(total))\nprint('total', total)"


def reply(messages: list[BaseMessage]) -> str:
    worked = any(message.type == "ai" and CODE in message.text for message in messages)
    return "The file now holds the total." if worked else f"```python\n{CODE}\n```"


def connect(server: Server) -> httpx.Client:
    headers = {"Authorization": f"Bearer {server.token}"}
    hooks = {"response": [httpx.Response.raise_for_status]}
    return httpx.Client(
        base_url=f"{server.url}/api", headers=headers, event_hooks=hooks, timeout=PATIENCE, trust_env=False
    )


def events(stream: httpx.Response) -> Iterator[dict[str, Any]]:
    deadline = time.monotonic() + PATIENCE
    for line in stream.iter_lines():
        if time.monotonic() > deadline:
            raise TimeoutError(f"A session was not done in {PATIENCE} s.")
        if line.startswith("data: "):
            yield json.loads(line[6:])


def finish(http: httpx.Client, session: str, heard: Iterator[dict[str, Any]]) -> str:
    """Approves whatever is asked, and returns the answer once the session is idle again."""
    for event in heard:
        if event.get("error") and "status" in event and "type" not in event:
            raise RuntimeError(event["error"])
        if event.get("type") == "request":
            http.post(f"/requests/{event['card']['id']}", json={"type": "approve"})
        if event.get("type") == "result":
            while http.get(session).json()["status"] == "working":
                time.sleep(0.01)
            return str(event["answer"])
    raise RuntimeError("The stream of events ended early.")


def visit(server: Server, number: int, cells: int) -> dict[str, Any]:
    numbers = range(number * 1000, number * 1000 + 100)
    with connect(server) as http:
        began, session = time.monotonic(), f"/sessions/{http.post('/sessions').json()['id']}"
        with http.stream("GET", f"{session}/events") as stream:
            heard = events(stream)
            http.put(f"{session}/files?name=numbers.txt", content="\n".join(map(str, numbers)))
            http.post(f"{session}/run", json={"task": "Replace numbers.txt with its total."})
            finish(http, session, heard)
            task = time.monotonic() - began
            right, steps = http.get(f"{session}/files?path=numbers.txt").text == str(sum(numbers)), []
            for step in range(1, cells + 1):
                began = time.monotonic()
                http.post(f"{session}/execute", json={"code": "total += 1\nprint(total)"})
                right &= finish(http, session, heard) == str(sum(numbers) + step)
                steps.append(time.monotonic() - began)
    return {"right": right, "task": task, "steps": steps}


def load(server: Server, sessions: int, cells: int) -> dict[str, Any]:
    """Run the sessions at once, while repeatedly fetching the list of sessions as an open page does."""
    done, waits, began = threading.Event(), [], time.monotonic()

    def browse() -> None:
        with connect(server) as http:
            while not done.wait(0.2):
                waits.append(http.get("/sessions").elapsed.total_seconds())

    with ThreadPoolExecutor(sessions + 1) as pool:
        browsing = pool.submit(browse)
        try:
            visits = list(pool.map(lambda number: visit(server, number, cells), range(sessions)))
        finally:
            done.set()
        browsing.result()
    return {
        "sessions": sessions,
        "right": sum(each["right"] for each in visits),
        "seconds": round(time.monotonic() - began, 2),
        "median_task_seconds": round(statistics.median(each["task"] for each in visits), 2),
        "median_cell_seconds": round(statistics.median(s for each in visits for s in each["steps"]), 3),
        "median_list_seconds": round(statistics.median(waits), 3),
        "slowest_list_seconds": round(max(waits), 3),
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sessions", type=int, default=20, choices=range(1, MOST_SESSIONS + 1), metavar="N")
    parser.add_argument("--cells", type=int, default=5, choices=range(1, 101), metavar="N")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        model = ScriptedModel([reply] * 2 * (options.sessions + 2))
        agent = Agent(model, critic=False, home=home, limits=Limits(memory="512m"))
        with Server(agent, port=0, sessions=options.sessions) as server:
            visit(server, 0, 1)  # Warm up the imports.
            alone, together = load(server, 1, options.cells), load(server, options.sessions, options.cells)
    left = client().containers.list(all=True, filters={"label": f"codeact.owner={os.getpid()}"})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1 << (20 if sys.platform == "darwin" else 10)
    )
    report = {
        "alone": alone,
        "together": together,
        "against_one_after_another": round(together["seconds"] / (alone["seconds"] * options.sessions), 2),
        "peak_mb_of_server_and_clients": round(peak),
        "containers_left": len(left),
    }
    print(json.dumps(report, indent=2))
    return int(bool(left) or alone["right"] + together["right"] != options.sessions + 1)


if __name__ == "__main__":
    sys.exit(main())
