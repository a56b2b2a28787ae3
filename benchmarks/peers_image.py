"""The image that peers run in: the sandbox's libraries, with a Jupyter kernel gateway on port 8888."""

import sys
import tempfile
from pathlib import Path

from codeact.runtime.backends.docker.building import docker_build, exists, tag_for
from codeact.runtime.backends.docker.image import ensure_image, libraries_tag
from codeact.runtime.backends.docker.wheels import install_wheels

PACKAGES = ["jupyter-kernel-gateway"]
DOCKERFILE = b"""\
ARG PARENT
FROM ${PARENT}
COPY site /opt/gateway
RUN echo /opt/gateway > /usr/local/lib/python3.11/dist-packages/gateway.pth \\
    && python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/gateway \\
    && mkdir -m 1777 /tmp/home
EXPOSE 8888
CMD ["python", "-m", "kernel_gateway", "--KernelGatewayApp.ip=0.0.0.0", "--KernelGatewayApp.port=8888"]
"""


def ensure_peers_image() -> str:
    """The image's tag. It is built on first use."""
    files = {"Dockerfile": DOCKERFILE}
    tag = tag_for("codeact-peers", files, libraries_tag(), *PACKAGES)
    if not exists(tag):
        ensure_image()
        print(f"Building the peers' image {tag}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            site = Path(scratch, "site")
            install_wheels(PACKAGES, site)
            docker_build(tag, files, {"PARENT": libraries_tag()}, site=site)
    return tag


if __name__ == "__main__":
    print(ensure_peers_image())
