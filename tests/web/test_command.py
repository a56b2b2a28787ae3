import os
import signal
import subprocess
import sys

import httpx

from codeact import Agent
from codeact.runtime.backends.docker.engine import client
from codeact.session.session import control
from tests.mock_ollama import MockOllama
from tests.web.site import PATIENCE, fence, until

CODEACT = [sys.executable, "-c", "from codeact.cli import main; main()"]


def token(*arguments):
    return subprocess.run([*CODEACT, "token", *arguments], capture_output=True, text=True, timeout=PATIENCE)


def test_serve_runs_a_task_for_a_named_token_and_ends_cleanly():
    issued = token("issue", "finance").stdout.strip()
    assert "finance" in token("list").stdout
    with MockOllama([fence("print(6 * 7)"), "It is 42."]) as ollama:
        command, env = (
            [*CODEACT, "serve", "--port=0", "--model=mock"],
            {**os.environ, "OLLAMA_HOST": ollama.url},
        )
        with subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                url, _, own = server.stdout.readline().strip().partition("/#token=")
                headers = {"Authorization": f"Bearer {issued}"}
                with httpx.Client(base_url=url, headers=headers, timeout=PATIENCE, trust_env=False) as http:
                    session = f"/api/sessions/{http.post('/api/sessions').json()['id']}"
                    http.post(f"{session}/run", json={"task": "Multiply"}).raise_for_status()
                    until(lambda: http.get(session).json()["status"] != "working")
                    assert token("revoke", "finance").returncode == 0
                    assert http.get(session).status_code == 401
                    with http.stream(
                        "GET", f"{session}/events", headers={"Authorization": f"Bearer {own}"}
                    ) as events:
                        lines = events.iter_lines()
                        assert any("It is 42." in line for line in lines)
                        server.send_signal(signal.SIGTERM)
                        list(lines)
                assert "Traceback" not in server.communicate(timeout=PATIENCE)[1]
            finally:
                server.kill()
    assert not client().containers.list(filters={"label": f"codeact.owner={server.pid}"})
    assert [session.title for session in Agent().sessions()] == ["Multiply"]


def test_a_token_is_issued_with_roles():
    assert not token("issue", "ann").stderr
    assert not token("issue", "bob", "--role", "approve,use").stderr
    assert token("issue", "eve", "--role", "root").returncode == 2
    rows = [line.split()[-2:] for line in token("list").stdout.splitlines()[1:]]
    assert rows == [["use", "ann"], ["use,approve", "bob"]]
    assert token("rotate", "bob", "--role", "approve").stdout.strip()
    assert token("list").stdout.split()[-2:] == ["approve", "bob"]


def test_issuing_a_name_again_says_how_to_hand_over_its_sessions():
    with Agent().session() as session:
        control(session).stored.set_owner("ann")
    assert "--inherit" in token("issue", "ann").stderr and control(session).stored.owner is None
    token("revoke", "ann")
    assert not token("issue", "ann", "--inherit").stderr and control(session).stored.owner == "ann"
