"""An `ssh://` daemon. The `ssh` on the PATH is a stand-in that leads to the tests' own engine."""

import json
import os
import subprocess
import sys

import pytest

from codeact import DockerError, Sandbox
from codeact.runtime.backends.docker import engine
from codeact.runtime.backends.docker.engine import client

RELAY = """
import subprocess
environment = {real}
sys.exit(subprocess.call(["docker", "system", "dial-stdio"], env=environment))
"""


@pytest.fixture
def ssh(tmp_path, monkeypatch):
    """Installs an `ssh` that runs the given Python. Returns a function that gives its latest arguments."""
    monkeypatch.setattr(engine, "_clients", {})
    real = {name: os.environ[name] for name in ("PATH", "HOME", "DOCKER_HOST") if name in os.environ}

    def install(code=RELAY, url="ssh://builder.invalid"):
        program, record = tmp_path / "ssh", tmp_path / "arguments.json"
        prelude = (
            f"#!{sys.executable}\nimport json, sys\nopen({str(record)!r}, 'w').write(json.dumps(sys.argv))\n"
        )
        program.write_text(prelude + code.format(real=real))
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{real['PATH']}")
        monkeypatch.setenv("DOCKER_HOST", url)
        return lambda: json.loads(record.read_text())

    return install


def test_cells_files_timeouts_and_closing_work(ssh, value, exists):
    ssh()
    data = os.urandom(3 << 20)
    with Sandbox() as box:
        container = box.container_id
        box.write("in.bin", data)
        assert value(box, "import shutil; x = 6 * 7; shutil.copy('in.bin', 'out.bin'); x") == "42"
        assert box.read("out.bin") == data
        assert box.run("while True: pass", timeout=0.2).status == "timeout"
        assert value(box, "x") == "42"
    assert not exists(container)


def test_the_address_becomes_arguments_and_never_a_command(ssh):
    arguments = ssh(url="ssh://a%40b@-builder.invalid:2222/run/my%20docker;.sock")
    assert client().ping()
    command = "docker --host 'unix:///run/my docker;.sock' system dial-stdio"
    assert arguments()[-7:] == ["-l", "a@b", "-p", "2222", "--", "-builder.invalid", command]
    assert "BatchMode=yes" in arguments()


def test_a_refused_login_is_quoted(ssh):
    ssh("sys.exit('Permission denied (publickey).')")
    with pytest.raises(DockerError, match=r"Permission denied \(publickey\)(.|\n)*without asking anything"):
        client()


def test_a_silent_host_times_out_and_its_ssh_is_ended(ssh, monkeypatch, tmp_path, eventually):
    monkeypatch.setattr(engine, "_SSH_GREETING_SECONDS", 0.2)
    ssh("import time; time.sleep(600)")
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    with pytest.raises(DockerError, match="timed out"):
        client()
    eventually(lambda: started[0].returncode is not None)


def test_a_missing_ssh_is_named(ssh, monkeypatch, tmp_path):
    ssh()
    monkeypatch.setenv("PATH", str(tmp_path / "empty"))
    with pytest.raises(DockerError, match="cannot run ssh"):
        client()
