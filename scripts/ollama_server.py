"""Find an Ollama server, or start one for as long as it is needed."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import httpx
import platformdirs
from filelock import FileLock

from codeact.errors import ModelError
from codeact.models.ollama_address import WSL_ADVICE, is_loopback, ollama_url, under_wsl, unreachable

VERSION = "0.24.0"
IMAGE = f"ollama/ollama:{VERSION}"
START_SECONDS = 60

# Runs a server until stdin is closed, which happens even if the parent process is killed.
UNTIL_STDIN_ENDS = """
trap '' INT
exec 3<&0
"$@" &
server=$!
(cat <&3; kill $server) >/dev/null 2>&1 &
wait $server
"""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def cache() -> Path:
    return platformdirs.user_cache_path("codeact", ensure_exists=True)


def client(url: str, timeout: float | None) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=timeout, trust_env=not is_loopback(url))


def answers(url: str) -> bool:
    try:
        with client(url, 5) as http:
            return "version" in http.get("/api/version").json()
    except (httpx.HTTPError, ValueError):
        return False


@contextmanager
def ollama_server() -> Iterator[str]:
    """Yield the URL of a running Ollama. If there is none, start one from the PATH, conda-forge or Docker."""
    url = ollama_url()
    if answers(url):
        yield url
        return
    if not is_loopback(url):
        raise ModelError(unreachable(url))
    with _own_server() as url:
        yield url


def _own_server() -> AbstractContextManager[str]:
    if program := shutil.which("ollama"):
        return _serve_program(program, {})
    if under_wsl():
        say(f"{WSL_ADVICE}\nNo Ollama answers now, so a separate one is used inside WSL2.")
    if program := _from_conda_forge():
        # This build runs on the CPU, where flash attention is slower.
        return _serve_program(
            program, {"OLLAMA_MODELS": str(cache() / "models"), "OLLAMA_FLASH_ATTENTION": "0"}
        )
    if shutil.which("docker"):
        return _serve_container()
    raise ModelError("Ollama is not installed. Get it from https://ollama.com/download and try again.")


def _from_conda_forge() -> str | None:
    prefix = cache() / "ollama"
    program = prefix / "bin" / "ollama"
    with FileLock(cache() / "ollama.lock"):
        if not program.exists() and shutil.which("micromamba"):
            say("Installing Ollama from conda-forge.")
            package = f"ollama={VERSION}=cpu*"
            command = ["micromamba", "create", "-q", "-y", "-p", str(prefix), "-c", "conda-forge", package]
            if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
                say("micromamba could not install Ollama.")
                shutil.rmtree(prefix, ignore_errors=True)
    return str(program) if program.exists() else None


def _serve_program(program: str, defaults: dict[str, str]) -> AbstractContextManager[str]:
    say(f"Starting {program}.")
    return _serve(
        lambda address: [
            "env",
            f"OLLAMA_HOST={address}",
            "sh",
            "-c",
            UNTIL_STDIN_ENDS,
            "sh",
            program,
            "serve",
        ],
        {"OLLAMA_NO_CLOUD": "1", **defaults},
    )


def _serve_container() -> AbstractContextManager[str]:
    present = subprocess.run(["docker", "image", "inspect", IMAGE], capture_output=True).returncode == 0
    if not present:
        say(f"Pulling {IMAGE}.")
        if subprocess.run(["docker", "pull", IMAGE], stdout=sys.stderr).returncode:
            raise ModelError(
                f"Ollama is not installed and {IMAGE} cannot be pulled. "
                "Install Ollama (https://ollama.com/download) or micromamba, and try again."
            )
    say(f"Starting {IMAGE}.")
    run = ["docker", "run", "--rm", "-i", "-v", "codeact-ollama:/root/.ollama", "--entrypoint", "sh"]
    serve = [IMAGE, "-c", UNTIL_STDIN_ENDS, "sh", "ollama", "serve"]
    return _serve(lambda address: [*run, "-p", f"{address}:11434", *serve], {})


@contextmanager
def _serve(command: Callable[[str], list[str]], defaults: dict[str, str]) -> Iterator[str]:
    # Use a free port instead of the usual one, so that other programs do not connect to this temporary server.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    url, log = f"http://{address}", cache() / "ollama.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(
            command(address), stdin=subprocess.PIPE, stdout=output, stderr=output, env=defaults | os.environ
        ) as server,
    ):
        deadline = time.monotonic() + START_SECONDS
        while not answers(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise ModelError(f"Ollama did not start. Its log is {log}.")
            time.sleep(0.1)
        yield url
