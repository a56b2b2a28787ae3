"""Finding the daemon, against stand-ins on sockets of the tests' own."""

import hashlib
import json
import os
import socketserver
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from codeact.errors import DockerError
from codeact.runtime.backends.docker import engine
from codeact.runtime.backends.docker.engine import client, docker_errors


class Daemon(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps({"ApiVersion": "1.41", "Socket": self.server.server_address}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def empty_home(monkeypatch):
    """A machine with no Docker. Its path is short, as a socket's must be."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        for name in [name for name in os.environ if name.startswith(("DOCKER_", "CONTAINER_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("HOME", folder)
        monkeypatch.setenv("XDG_RUNTIME_DIR", f"{folder}/run")
        monkeypatch.setattr(engine, "_SYSTEM_SOCKET", Path(folder, "system.sock"))
        monkeypatch.setattr(engine, "_PODMAN_SYSTEM_SOCKET", Path(folder, "podman.sock"))
        monkeypatch.setattr(tempfile, "tempdir", folder)
        yield Path(folder)


@pytest.fixture
def serve(empty_home):
    servers = []

    def start(name):
        path = empty_home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        servers.append(socketserver.UnixStreamServer(str(path), Daemon))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,)).start()
        return str(path)

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def add_context(empty_home, name, socket):
    folder = empty_home / ".docker/contexts/meta" / hashlib.sha256(name.encode()).hexdigest()
    folder.mkdir(parents=True)
    (folder / "meta.json").write_text(json.dumps({"Endpoints": {"docker": {"Host": f"unix://{socket}"}}}))


def reached():
    return client().version()["Socket"]


def failure():
    with pytest.raises(DockerError) as caught:
        client()
    assert len(str(caught.value).splitlines()) <= 2
    return str(caught.value)


def test_settings_rank_as_they_do_for_the_docker_command(empty_home, serve, monkeypatch):
    system, active, named, host = map(serve, ["system.sock", "active.sock", "named.sock", "host.sock"])
    add_context(empty_home, "active", active)
    add_context(empty_home, "named", named)
    (empty_home / ".docker/config.json").write_text('{"currentContext": "active"}')
    assert reached() == active
    monkeypatch.setenv("DOCKER_CONTEXT", "default")
    assert reached() == system
    monkeypatch.setenv("DOCKER_CONTEXT", "named")
    assert reached() == named
    monkeypatch.setenv("DOCKER_HOST", f"unix://{host}")
    assert reached() == host


@pytest.mark.parametrize("name", ["run/docker.sock", ".docker/run/docker.sock"])
def test_rootless_and_desktop_sockets_are_found(serve, name):
    socket = serve(name)
    assert reached() == socket


@pytest.mark.parametrize(
    "name", ["run/podman/podman.sock", "podman.sock", "podman/podman-machine-default-api.sock"]
)
def test_podmans_sockets_are_found(serve, name):
    socket = serve(name)
    assert reached() == socket


def test_podman_comes_after_docker_and_follows_its_own_variable(serve, monkeypatch):
    _, chosen = serve("run/podman/podman.sock"), serve("chosen.sock")
    monkeypatch.setenv("CONTAINER_HOST", f"unix://{chosen}")
    assert reached() == chosen
    monkeypatch.setenv("CONTAINER_HOST", f"unix://{chosen}.gone")
    assert "comes from CONTAINER_HOST: start Podman" in failure()
    system = serve("system.sock")
    assert reached() == system


def test_podman_without_its_service_is_told_how_to_start_it(empty_home, monkeypatch):
    monkeypatch.setenv("PATH", str(empty_home))
    assert "podman.socket" not in failure()
    (empty_home / "podman").touch(0o755)
    assert "systemctl --user enable --now podman.socket" in failure()


def test_no_docker_says_what_was_tried_and_what_to_do(empty_home, serve):
    message = failure()
    assert f"{empty_home}/system.sock (No such file or directory)" in message
    assert "Install Docker" in message
    socket = serve("system.sock")
    assert reached() == socket


def test_a_chosen_daemon_that_is_down_is_not_swapped_for_another(empty_home, serve, monkeypatch):
    serve("system.sock")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{empty_home}/gone.sock")
    assert "gone.sock" in failure()
    assert "DOCKER_HOST" in failure()


@pytest.mark.parametrize("name", ["DOCKER_HOST", "DOCKER_CONTEXT"])
def test_a_bad_setting_is_named(empty_home, monkeypatch, name):
    monkeypatch.setenv(name, "nonsense://x")
    assert "nonsense://x" in failure()


def test_permission_denied_says_how_to_get_it(serve, monkeypatch):
    socket = serve("closed.sock")
    os.chmod(socket, 0)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
    code = """
import netrc, os
from codeact.runtime.backends.docker.engine import client
if os.getuid() == 0:
    os.setuid(65534)
try:
    client()
except Exception as error:
    print(type(error).__name__, error)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.startswith("DockerError")
    assert "Permission denied" in output
    assert "usermod -aG docker" in output


def test_threads_share_a_client(caplog):
    with ThreadPoolExecutor(32) as threads:
        clients = set(threads.map(lambda _: client().ping() and client(), range(128)))
    assert clients == {client()}
    assert "pool is full" not in caplog.text


def test_a_forked_child_gets_a_client_of_its_own():
    code = """
import os
from codeact.runtime.backends.docker.engine import client
parents = client()
if os.fork() == 0:
    print(client() is parents, client().ping(), flush=True)
    os._exit(0)
os.wait()
print(client() is parents, client().ping())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False True\nTrue True\n"


def test_a_refusal_keeps_the_daemons_reason():
    with pytest.raises(DockerError, match="while looking: No such container"), docker_errors("looking"):
        client().containers.get("codeact-test-absent")


def test_a_daemon_that_goes_away_is_a_docker_error(serve):
    socket = serve("system.sock")
    assert reached() == socket
    os.unlink(socket)
    with pytest.raises(DockerError, match="while asking: No such file"), docker_errors("asking"):
        client().ping()


def test_other_exceptions_pass_through():
    with pytest.raises(KeyError), docker_errors("anything"):
        raise KeyError
