"""Builds where Docker's config names a credential helper."""

import json
import os
import uuid
from base64 import urlsafe_b64decode

import pytest

from codeact.runtime.backends.docker import engine
from codeact.runtime.backends.docker.building import docker_build, exists
from codeact.runtime.backends.docker.engine import client

WORKING = """#!/bin/sh
case $1 in
  list) echo '{"mirror.invalid": "me"}' ;;
  get) echo '{"Username": "me", "Secret": "hush"}' ;;
esac
"""


@pytest.mark.parametrize(
    ("helper", "pulls", "logs_in"),
    [
        (None, True, False),
        (None, False, False),
        ("#!/bin/sh\necho nonsense", True, False),
        (WORKING, True, True),
        (WORKING, False, False),
    ],
    ids=["missing", "missing, no pull", "broken", "working", "working, no pull"],
)
@pytest.mark.filterwarnings("ignore:docker-credential")
def test_a_helper_is_used_only_to_pull_and_only_if_it_works(tmp_path, monkeypatch, helper, pulls, logs_in):
    # Keep using the same daemon, even if the user's real config is what selects it.
    docker = client()
    monkeypatch.setattr(engine, "_discover", lambda: docker)
    (tmp_path / "config.json").write_text(json.dumps({"credsStore": "tests"}))
    if helper:
        (tmp_path / "docker-credential-tests").write_text(helper)
        (tmp_path / "docker-credential-tests").chmod(0o755)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    sent = []
    monkeypatch.setitem(docker.api.hooks, "response", [lambda reply, **_: sent.append(reply.request.headers)])
    tag = f"codeact-login:{uuid.uuid4().hex}"
    docker_build(tag, {"Dockerfile": f"FROM scratch\nLABEL test={tag}".encode()}, {}, network=pulls)
    assert exists(tag)
    client().images.remove(tag)
    logins = [urlsafe_b64decode(headers.get("X-Registry-Config", "")) for headers in sent]
    assert any(b"hush" in login for login in logins) == logs_in
