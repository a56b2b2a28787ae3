"""No container outlives its owner, and a lost one is replaced."""

import os
import signal
import subprocess
import sys

import pytest

from codeact import Sandbox, SandboxError
from codeact.runtime.backends.docker import containers
from codeact.runtime.backends.docker.engine import client

OWNER = """
import os, time
from codeact import Sandbox
box = Sandbox()
child = os.fork()
if not child:
    time.sleep(120)
    os._exit(0)
box.run("print(1)\\nwhile True: pass", on_output=lambda _: print(box.container_id, child, flush=True))
"""
ABANDONER = """
from codeact import Limits
from codeact.runtime.backends.docker import image
from codeact.runtime.backends.docker import containers
print(containers.create(image.ensure_image(), Limits(), {}))
"""


def test_kill_9_ends_the_container_even_if_a_forked_child_lives(eventually, exists):
    with subprocess.Popen([sys.executable, "-c", OWNER], stdout=subprocess.PIPE, text=True) as owner:
        try:
            container, child = owner.stdout.readline().split()
            assert exists(container)
        finally:
            owner.kill()
    try:
        eventually(lambda: not exists(container))
    finally:
        os.kill(int(child), signal.SIGKILL)


def test_the_sweep_removes_only_what_was_abandoned(shared_box, exists):
    container = subprocess.check_output([sys.executable, "-c", ABANDONER], text=True).strip()
    containers.sweep()
    assert not exists(container) and exists(shared_box.container_id)


def test_a_lost_container_comes_back_from_the_latest_snapshot_until_closed(exists):
    with Sandbox() as box:
        box.run("x = 1; open('a', 'w').write('kept')")
        box.snapshot()
        first = box.container_id
        client().api.kill(first)
        assert box.run("x").status == "crashed"
        assert box.run("x, open('a').read()").value == "(1, 'kept')"
        assert box.container_id != first
    box.close()
    assert not exists(box.container_id)
    with pytest.raises(SandboxError, match="closed"):
        box.run("1")
