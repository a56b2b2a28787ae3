"""Wraps each contender in the same three calls (start, run, close), measures one of them, and prints JSON.

The peers' environment runs this file too, so it imports nothing but the contender that it is asked for.

    python contenders.py NAME IMAGE session|jobs
"""

import asyncio
import json
import socket
import statistics
import sys
import tempfile
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

ROUND_TRIPS = 40
WORKERS = 2
JOBS = 4
PANDAS_JOB = "import pandas as pd\nresult = int(pd.DataFrame({'a': range(100)}).a.sum())\nprint(result)"


def ours(image):
    from codeact import Sandbox

    def start():
        box = Sandbox()
        return lambda code: box.run(code).stdout, box.close

    return start


def bare(image):
    from jupyter_client.manager import start_new_kernel

    def start():
        manager, client = start_new_kernel(kernel_name="python3", stderr=-3)

        def run(code):
            texts = []
            client.execute_interactive(code, output_hook=lambda m: texts.append(m["content"].get("text", "")))
            return "".join(texts)

        return run, lambda: manager.shutdown_kernel(now=True)

    return start


def smolagents(image):
    from smolagents import DockerExecutor
    from smolagents.monitoring import AgentLogger, LogLevel

    def start():
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        logger = AgentLogger(LogLevel.OFF)
        executor = DockerExecutor(
            [], logger, host="127.0.0.1", port=port, image_name=image, build_new_image=False
        )
        return lambda code: executor(code).logs, executor.cleanup

    return start


def wait_until_served(port):
    deadline = time.monotonic() + 60
    while True:
        try:
            urllib.request.urlopen(f"http://127.0.0.1:{port}/api", timeout=60).close()
            return
        except urllib.error.HTTPError:
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def autogen(image):
    from autogen_core import CancellationToken
    from autogen_core.code_executor import CodeBlock
    from autogen_ext.code_executors.docker_jupyter import DockerJupyterCodeExecutor, DockerJupyterServer
    from docker.models.containers import ContainerCollection

    # AutoGen would publish its port on every interface, so restrict it to loopback.
    run_container = ContainerCollection.run
    loopback = {"publish_all_ports": False, "ports": {"8888/tcp": ("127.0.0.1", None)}}
    ContainerCollection.run = lambda self, *args, **kwargs: run_container(self, *args, **kwargs | loopback)

    def start():
        wait = asyncio.new_event_loop().run_until_complete
        server = DockerJupyterServer(custom_image_name=image)
        # AutoGen's own client waits only three seconds, and the server may need longer on a slow machine.
        wait_until_served(server.connection_info.port)
        outputs = tempfile.TemporaryDirectory()
        executor = DockerJupyterCodeExecutor(server, output_dir=outputs.name)
        wait(executor.start())

        def run(code):
            return wait(executor.execute_code_blocks([CodeBlock(code, "python")], CancellationToken())).output

        return run, lambda: (wait(executor.stop()), wait(server.stop()), outputs.cleanup())

    return start


def llm_sandbox(image):
    from llm_sandbox import InteractiveSandboxSession

    class Session(InteractiveSandboxSession):
        def _ensure_runtime_dependencies(self):
            """Skip installing IPython, which the image already has."""
            python = self._python_exec_path
            folders = f"{self._commands_dir} {self._results_dir} $(dirname {python})"
            self.execute_command(f"sh -c 'mkdir -p {folders} && ln -sf /usr/bin/python3 {python}'")

    def start():
        # llm-sandbox does not use the image's kernel gateway, which would only slow its start.
        idle = {"command": "sleep infinity"}
        session = Session(image=image, keep_template=True, skip_environment_setup=True, runtime_configs=idle)
        session.open()
        return lambda code: session.run(code).stdout, session.close

    return start


def timed(work):
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def expect(printed, wanted):
    if printed.strip() != wanted:
        raise SystemExit(f"expected {wanted!r}, got {printed!r}")


def session(start):
    starting, (run, close) = timed(start)
    try:
        first, printed = timed(lambda: run("print(6 * 7)"))
        expect(printed, "42")
        trips = [timed(lambda: run("x = 1"))[0] for _ in range(ROUND_TRIPS)]
    finally:
        closing, _ = timed(close)
    return {"start": starting + first, "round trip": statistics.median(trips), "close": closing}


def jobs(start):
    def job(_):
        run, close = start()
        try:
            expect(run(PANDAS_JOB), "4950")
        finally:
            close()

    with ThreadPoolExecutor(WORKERS) as threads:
        return {"jobs": JOBS / timed(lambda: list(threads.map(job, range(JOBS))))[0]}


if __name__ == "__main__":
    name, image, trial = sys.argv[1:]
    contender = {function.__name__: function for function in (ours, bare, smolagents, autogen, llm_sandbox)}[
        name
    ]
    print(json.dumps({"session": session, "jobs": jobs}[trial](contender(image))))
