"""Each reply that Docker gives while a sandbox starts may be lost. The start fails in time, and leaves nothing."""

import secrets
import tempfile
import threading
from random import Random

import pytest

from codeact import Sandbox
from codeact.errors import DockerError
from codeact.runtime.backends.docker import containers, enforcement, engine
from codeact.runtime.backends.docker.image import ensure_image
from tests.chaos.proxy import Proxy, Trap
from tests.chaos.rig import engine_socket


@pytest.fixture
def docker(monkeypatch):
    """A proxy in front of Docker, and a function that lists this test's containers."""
    direct, mark = engine.client(), secrets.token_hex(8)
    with tempfile.TemporaryDirectory() as place:
        proxy = Proxy(f"{place}/docker.sock", engine_socket())
        monkeypatch.setenv("DOCKER_HOST", f"unix://{proxy.address}")
        monkeypatch.setattr(containers, "_machine", lambda: mark)
        yield proxy, lambda: direct.api.containers(all=True, filters={"label": f"codeact.machine={mark}"})
        proxy.close()


@pytest.mark.parametrize(("how", "replies_before"), [("cut", 1), ("stall", 2)], ids=["create", "attach"])
def test_a_start_whose_reply_never_comes_fails_and_leaves_nothing(docker, monkeypatch, how, replies_before):
    proxy, remaining = docker
    monkeypatch.setattr(engine, "_CALL_SECONDS", 1)
    # Only attaching keeps the short wait, so that a busy daemon cannot fail the other calls.
    engine.client().api.timeout = 120
    image = ensure_image()
    # After this, a start asks about its image, creates and attaches.
    enforcement.describe()
    proxy.trap = Trap(how, Random(1), after=replies_before)
    with pytest.raises(DockerError):
        Sandbox(image=image)
    assert not remaining()


def test_a_sweep_that_failed_is_still_due(docker, monkeypatch):
    proxy, _ = docker
    monkeypatch.setattr(containers, "_swept", threading.Event())
    engine.client()
    proxy.trap = Trap("cut", Random(1))
    containers.sweep()
    assert not containers._swept.is_set()
    containers.sweep()
    assert containers._swept.is_set()
