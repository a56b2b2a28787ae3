"""The containers that the tests start for their own servers."""

import subprocess
import sys

from codeact.runtime.backends.docker.engine import client

PROGRAM = """
import sys
from tests.database_servers import postgresql
with postgresql() as server:
    print(server.port, flush=True)
    sys.stdin.read()
"""


def test_a_server_ends_when_the_test_run_is_killed(pytestconfig, eventually, exists):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=pytestconfig.rootpath, **pipes) as run:
        port = int(run.stdout.readline())
        (container,) = (
            found["Id"]
            for found in client().api.containers()
            if port in [entry.get("PublicPort") for entry in found["Ports"]]
        )
        run.kill()
    eventually(lambda: not exists(container))
