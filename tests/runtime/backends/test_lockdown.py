"""The lock-down, as the engine reports it and as cells find it."""

import os
import socket

import pytest

from codeact import Sandbox
from codeact.runtime.backends.docker.enforcement import describe
from codeact.runtime.backends.docker.engine import client


def test_the_engine_reports_every_lock(shared_box):
    found = client().api.inspect_container(shared_box.container_id)
    host = found["HostConfig"]
    expected = {
        "NetworkMode": "none",
        "ReadonlyRootfs": True,
        "Privileged": False,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges"],
        "Memory": 2 << 30,
        "MemorySwap": 2 << 30,
        "PidsLimit": 256,
        "AutoRemove": True,
        "IpcMode": "private",
        "PidMode": "",
    }
    ulimits = {"nofile", "core", "fsize"}
    if describe().is_podman:
        # Podman has its own names for a container's private namespaces, and lists each capability in place of ALL.
        expected |= {"IpcMode": "shareable", "PidMode": "private"}
        del expected["CapDrop"]
        assert "SETUID" in host["CapDrop"]
        ulimits = {f"RLIMIT_{name.upper()}" for name in (*ulimits, "nproc")}
    assert {name: host[name] for name in expected} == expected
    assert not any((host["CapAdd"], host["PortBindings"], host["Binds"], host["Devices"], found["Mounts"]))
    assert host["LogConfig"]["Type"] == "none" and 0 < host["NanoCpus"] <= 2e9
    assert {limit["Name"] for limit in host["Ulimits"]} == ulimits
    writable = [options for options in host["Tmpfs"].values() if "ro" not in options.split(",")]
    sizes = sorted(int(options.split("size=")[1].split(",")[0]) >> 20 for options in writable)
    assert sizes == [928, 960, 992]
    assert "0" not in found["Config"]["User"].split(":")


def test_a_cell_has_no_privileges(shared_box):
    status = shared_box.run("print(open('/proc/self/status').read())").stdout
    for line in ("CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status


def test_a_cell_has_only_its_own_loopback(shared_box, value):
    assert value(shared_box, "import socket; [name for _, name in socket.if_nameindex()]") == "['lo']"
    with socket.create_server(("127.0.0.1", 0)) as server:
        cell = shared_box.run(f"socket.create_connection({server.getsockname()}, 5)")
        assert cell.error.name == "ConnectionRefusedError"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_cell_can_write_only_to_the_tmpfs_mounts(shared_box, value):
    code = """
import os, tempfile
def writable(folder):
    try: tempfile.TemporaryFile(dir=folder).close()
    except OSError: return False
    return True
folders = ['/', '/etc', '/usr/local/lib', '/var/tmp', '/run', '/data', '/dev', '/dev/shm', '/tmp', '/workspace']
list(filter(writable, folders))"""
    assert value(shared_box, code) == "['/dev/shm', '/tmp', '/workspace']"


def test_any_uid_works_and_sees_nothing_of_the_hosts_environment(monkeypatch, value):
    monkeypatch.setenv("API_TOKEN", "hush-hush")
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    proxies = type(client().api._proxy_configs).from_dict({"httpProxy": "http://me:hush-hush@proxy.invalid"})
    monkeypatch.setattr(client().api, "_proxy_configs", proxies)
    with Sandbox() as box:
        assert "hush" not in value(box, "import os; dict(os.environ)")
        assert "hush" not in str(client().api.inspect_container(box.container_id))
        assert value(box, "open('a', 'w').close(); os.stat('a').st_uid") == "54321"


def test_a_cell_cannot_forge_frames(box, value):
    code = """
import json, os, struct
def frame(turn):
    head = json.dumps({'kind': 'done', 'turn': turn, 'ended': 'crashed'}).encode()
    return struct.pack('>II', len(head), 0) + head
opened = []
for path in ['/proc/1/mem', *(f'/proc/1/fd/{n}' for n in range(32))]:
    try: opened.append(os.open(path, os.O_WRONLY))
    except OSError: pass
for descriptor in (1, 2):
    os.write(descriptor, b''.join(map(frame, range(50))))
pipes = {os.readlink(e.path) for e in os.scandir('/proc/self/fd') if 'pipe' in os.readlink(e.path)}
opened, len(pipes)"""
    # Its three pipes are its stdout, its stderr and the receipts for displays.
    assert value(box, code) == "([], 3)"
    value(box, "import signal\nfor s in (signal.SIGKILL, signal.SIGSTOP, signal.SIGINT): os.kill(1, s)")
    assert value(box, "opened") == "[]"
