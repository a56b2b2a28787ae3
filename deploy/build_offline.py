"""Builds the server's image for Compose when a Docker build cannot reach a registry or a package index.

It starts from the sandbox's base image, which can be made without a registry. Packages are downloaded on the host.
"""

import sys
import tempfile
from pathlib import Path

from codeact.errors import CodeActError
from codeact.runtime.backends.docker.base_image import base_tag
from codeact.runtime.backends.docker.building import docker_build
from codeact.runtime.backends.docker.image import ensure_image
from codeact.runtime.backends.docker.wheels import install_project

HERE = Path(__file__).resolve().parent
TAG = "codeact-server"


def main() -> None:
    # Build the sandbox's image too, because the server would not be able to download its libraries.
    ensure_image()
    with tempfile.TemporaryDirectory() as scratch:
        site = Path(scratch, "site")
        install_project(HERE.parent, "web", site)
        recipe = {"Dockerfile": (HERE / "offline.Dockerfile").read_bytes()}
        docker_build(TAG, recipe, {"PARENT": base_tag()}, site=site)
    print(f"Built {TAG}. Start it with `docker compose up --no-build`.")


if __name__ == "__main__":
    try:
        main()
    except CodeActError as error:
        sys.exit(f"Error: {error}")
