"""The test-tools image, which holds the database servers, the browser and the font that the tests need.

`python -m tests.containers` builds it and prints its tag.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from codeact.runtime.backends.docker.base_image import build_debian
from codeact.runtime.backends.docker.building import docker_build, exists, recipe, tag_for
from codeact.runtime.backends.docker.engine import client

# Playwright's server needs Node 20, which bookworm does not have.
RELEASE = "trixie"
PACKAGES = "chromium fonts-wqy-microhei mariadb-server nodejs postgresql-17"
# Playwright's server must be of the same version as its client, so it is copied from the Python package.
DOCKERFILE = b"""
ARG PARENT
FROM ${PARENT}
COPY site /opt/playwright
ENV HOME=/tmp LANG=C.UTF-8 PATH=/usr/lib/postgresql/17/bin:/usr/sbin:/usr/bin
USER nobody
WORKDIR /tmp
"""
# Standard input ends when the process that started the container does, even if that is killed outright.
UNTIL_STDIN_ENDS = 'exec 3<&0; (cat <&3; kill $$) >/dev/null 2>&1 & trap exit TERM; sh -ec "$1" & wait $!'


def say(message):
    print(message, file=sys.stderr, flush=True)


@cache
def tools_image():
    """Returns the tag of the image, and builds it first if it is missing."""
    debian = tag_for("codeact-test-debian", {"Dockerfile": recipe("base.Dockerfile")}, RELEASE, PACKAGES)
    tag = tag_for("codeact-test-tools", {"Dockerfile": DOCKERFILE}, debian, version("playwright"))
    folder = user_cache_path("codeact", ensure_exists=True)
    with FileLock(folder / "test-tools.lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        if not exists(debian):
            say(
                "Building an image with the tests' browser and databases. This happens once, and takes minutes."
            )
            build_debian(debian, RELEASE, PACKAGES, Path(scratch), say)
        if not exists(tag):
            server = shutil.copytree(files("playwright") / "driver/package", Path(scratch, "playwright"))
            docker_build(tag, {"Dockerfile": DOCKERFILE}, {"PARENT": debian}, site=server)
    return tag


@cache
def chinese_font():
    """Returns the bytes of a TrueType font that has Chinese characters."""
    path = "/usr/share/fonts/truetype/wqy/wqy-microhei.ttc"
    return subprocess.check_output(["docker", "run", "--rm", "--network=none", tools_image(), "cat", path])


@contextmanager
def serving(script, port, connect, not_ready):
    """Runs a shell script that listens on `port` in a container, which ends with the block or with this process.

    Calls `connect` with the matching port of 127.0.0.1 until it stops raising `not_ready`.
    Yields that port and what `connect` returned.
    """
    name = f"codeact-test-{uuid.uuid4().hex[:12]}"
    command = ["docker", "run", "--rm", "--interactive", "--init", f"--name={name}", "--tmpfs=/tmp:mode=1777"]
    command += [f"--publish=127.0.0.1::{port}", tools_image(), "sh", "-c", UNTIL_STDIN_ENDS, "sh", script]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as process,
    ):
        while process.poll() is None:
            for container in client().api.containers(filters={"name": name}):
                (published,) = (entry["PublicPort"] for entry in container["Ports"])
                try:
                    connection = connect(published)
                except not_ready:
                    continue
                yield published, connection
                return
            time.sleep(0.2)
        log.seek(0)
        raise RuntimeError(f"The server ended before it answered:\n{log.read()}")


if __name__ == "__main__":
    print(tools_image())
