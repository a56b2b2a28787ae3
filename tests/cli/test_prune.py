"""`codeact prune`. Everything here is made to look far older than any real image, so those are left alone."""

import hashlib
import json
import secrets
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from docker.errors import ImageNotFound

from codeact.runtime.backends.docker.building import archive, exists
from codeact.runtime.backends.docker.engine import client
from tests.scripting import DELETE, scripted

DAYS = 15_000


def prune(*flags):
    command = [sys.executable, "-m", "codeact", "prune", f"--days={DAYS}", "--json", *flags]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture
def old_image():
    tags = []

    def make(name, step="made"):
        layer = archive({"file": secrets.token_bytes(8)})
        digest = "sha256:" + hashlib.sha256(layer).hexdigest()
        config = {
            "architecture": "amd64",
            "os": "linux",
            "created": "1980-01-01T00:00:00Z",
            "config": {},
            "history": [{"created": "1980-01-01T00:00:00Z", "created_by": step}],
            "rootfs": {"type": "layers", "diff_ids": [digest]},
        }
        tags.append(f"{name}:{secrets.token_hex(6)}")
        manifest = [{"Config": "config.json", "RepoTags": tags[-1:], "Layers": ["layer.tar"]}]
        files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
        client().images.load(archive({**files, "layer.tar": layer}))
        return tags[-1]

    yield make
    for tag in tags:
        with suppress(ImageNotFound):
            client().images.remove(tag)


def test_old_sessions_and_images_go_and_what_is_needed_stays(home, folder, old_image):
    stale, named = old_image("codeact-sandbox"), old_image("codeact-sandbox")
    others = [named, old_image("codeact-libraries", "COPY dir:1 in /opt/extra"), old_image("someone-elses")]
    agent, ids = scripted()[0], {}
    for name, code in {"plain": "1", "waiting": DELETE, "made": "open('a.txt', 'w').write('a')"}.items():
        with agent.session([folder / "sales.csv"]) as session:
            session.execute(code)
            ids[name] = session.id
    with agent.session() as still_open:
        with closing(sqlite3.connect(home / "codeact.db")) as database, database:
            database.execute("UPDATE sessions SET updated = 86400")
        scripted(image=named)[0].session().close()
        planned = prune("--dry-run")
        assert (planned["sessions"], planned["images"]) == ([ids["plain"]], [stale])
        assert len(agent.sessions()) == 5 and exists(stale)
        done = prune()
        assert (done["sessions"], done["images"]) == ([ids["plain"]], [stale])
        assert done["kept"].keys() == {ids["waiting"], ids["made"], still_open.id}
        assert "a.txt" in done["kept"][ids["made"]]
        assert prune("--force")["sessions"] == [ids["made"]]
    assert len(agent.sessions()) == 3 and not exists(stale) and all(map(exists, others))
