"""A real server on loopback, and a client for it."""

import copy
import json
import time
from pathlib import Path

import httpx

from codeact import Agent
from codeact.testing import ScriptedModel
from codeact.web.server import Server
from codeact.web.tokens import Tokens

PATIENCE = 280
SALES = Path(__file__).parents[2] / "examples/sales.csv"


def fence(code):
    return f"```python\n{code}\n```"


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Site:
    def __init__(self, home, replies=(), agent=None, **options):
        self.model = ScriptedModel(replies)
        self.agent = Agent(self.model, home=home, **{"critic": False, **(agent or {})})
        self.server = Server(self.agent, **{"port": 0, **options})
        self.url, self.token = self.server.url, self.server.token
        headers = {"Authorization": f"Bearer {self.server.token}"}
        self.http = httpx.Client(
            base_url=f"{self.url}/api/", headers=headers, timeout=PATIENCE, trust_env=False
        )

    def __enter__(self):
        self.server.__enter__()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.server.__exit__()

    def person(self, name, *roles):
        """This site, as someone with a token of their own sees it."""
        return self.holding(Tokens(self.agent.home).issue(name, roles))

    def holding(self, token):
        """This site, as the holder of this token sees it."""
        other = copy.copy(self)
        other.token = token
        other.http = httpx.Client(
            base_url=self.http.base_url,
            headers={"Authorization": f"Bearer {other.token}"},
            timeout=PATIENCE,
            trust_env=False,
        )
        return other

    def get(self, path):
        return self.http.get(path).raise_for_status().json()

    def post(self, path, **body):
        response = self.http.post(path, json=body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def new(self):
        return self.post("sessions")["id"]

    def upload(self, id, name, content, **params):
        return self.http.put(f"sessions/{id}/files", params={"name": name, **params}, content=content)

    def state(self, id):
        return self.get(f"sessions/{id}")

    def rested(self, id):
        return until(lambda: (state := self.state(id))["status"] != "working" and state)

    def execute(self, id, code):
        self.post(f"sessions/{id}/execute", code=code)
        return self.rested(id)

    def events(self, id, after=0):
        with self.http.stream(
            "GET", f"sessions/{id}/events", headers={"Last-Event-ID": str(after)}
        ) as response:
            fields = {}
            for line in response.iter_lines():
                if line:
                    name, _, fields[name] = line.partition(": ")
                elif "event" in fields:
                    yield fields["event"], fields.get("id"), json.loads(fields["data"])
                    fields = {}

    def history(self, id, after=0):
        """Each stored item with its position."""
        found = []
        for event, position, data in self.events(id, after):
            if event == "state":
                return found
            if event == "item":
                found.append({**data, "position": position})
        raise AssertionError("the stream ended early")

    def answer(self, id):
        return self.history(id)[-1]["answer"]
