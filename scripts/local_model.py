"""Run a command with a real local model, starting and fetching whatever is missing.

    python scripts/local_model.py [--model NAME|FILE.gguf] [--fallback 1.7B] -- COMMAND...

The command finds the model through OLLAMA_HOST and CODEACT_MODEL.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
from filelock import FileLock

if not __package__:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from codeact.errors import CodeActError, ModelError
from codeact.options import DEFAULT_MODEL
from codeact.settings import service_of
from scripts.ollama_models import SMALL_MODELS, has_model, import_gguf, import_small_model, pull
from scripts.ollama_server import cache, ollama_server, say


class LocalModel(NamedTuple):
    base_url: str
    name: str


@contextmanager
def local_model(wanted: str = DEFAULT_MODEL, fallback_size: str = "1.7B") -> Iterator[LocalModel]:
    """Yield a server that has `wanted`, or SmolLM2 if the default model cannot be pulled.

    A model asked for by another name is never replaced. A server started here is stopped afterwards.
    """
    with ollama_server() as url:
        try:
            with FileLock(cache() / "models.lock"):
                name = _provide(url, wanted, f"smollm2:{fallback_size.lower()}")
        except httpx.HTTPError as error:
            raise ModelError(f"Ollama failed while getting {wanted}: {error}") from None
        yield LocalModel(url, name)


def _provide(url: str, wanted: str, fallback: str) -> str:
    if wanted.endswith(".gguf"):
        path = Path(wanted).expanduser()
        if not has_model(url, name := path.stem.lower()):
            import_gguf(url, path, name)
        return name
    if has_model(url, wanted):
        return wanted
    if wanted in SMALL_MODELS:
        import_small_model(url, wanted)
        return wanted
    try:
        pull(url, wanted)
    except ModelError as error:
        if wanted != DEFAULT_MODEL:
            raise ModelError(f"Cannot pull {wanted}: {error}") from None
        say(f"Cannot pull {wanted}: {error}\nUsing {fallback} instead, a much weaker model.")
        return _provide(url, fallback, fallback)
    return wanted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default=os.environ.get("CODEACT_MODEL") or DEFAULT_MODEL)
    parser.add_argument("--fallback", default="1.7B", choices=["1.7B", "360M", "135M"], help="SmolLM2's size")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    try:
        if service_of(arguments.model):
            return subprocess.call(arguments.command, env=os.environ | {"CODEACT_MODEL": arguments.model})
        with local_model(arguments.model, arguments.fallback) as (url, name):
            return subprocess.call(
                arguments.command, env=os.environ | {"OLLAMA_HOST": url, "CODEACT_MODEL": name}
            )
    except (CodeActError, OSError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
