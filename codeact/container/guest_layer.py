"""Puts the guest package, with its bytecode, on top of an image."""

import hashlib
import json
import tarfile
from datetime import UTC, datetime
from io import BytesIO

from docker.models.containers import Container

from codeact.container.building import Files, archive
from codeact.container.engine import client, docker_errors
from codeact.errors import ImageError

_SITE = "usr/local/lib/python3.11/dist-packages"
COMPILE = ["python", "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash", f"/{_SITE}/sandbox"]
# To commit, these drivers compare every file of the libraries, which takes ten seconds or more.
_SLOW_TO_COMMIT = ("fuse-overlayfs", "vfs")


def build_guest(tag: str, parent: str, files: Files) -> None:
    with docker_errors(f"building {tag}"):
        container = client().containers.create(parent, COMPILE, network_mode="none", use_config_proxy=False)
        try:
            container.put_archive(f"/{_SITE}", archive(files))
            _compile(container)
            if client().info()["Driver"] in _SLOW_TO_COMMIT:
                _load(tag, parent, _layer(container))
            else:
                command = client().images.get(parent).attrs["Config"]["Cmd"]
                container.commit(*tag.split(":"), changes=f"CMD {json.dumps(command)}")
        finally:
            container.remove(force=True)


def _compile(container: Container) -> None:
    output = container.attach(stream=True)
    container.start()
    log = b"".join(output).decode(errors="replace")
    if container.wait()["StatusCode"]:
        raise ImageError(f"The code in sandbox/ does not compile:\n{log.strip()}")


def _load(tag: str, parent: str, layer: bytes) -> None:
    """Hand Docker the finished layer. It does not open the files of the layers that it already has."""
    below = client().images.get(parent).attrs
    layers = [*below["RootFS"]["Layers"], f"sha256:{hashlib.sha256(layer).hexdigest()}"]
    config = {
        "architecture": below["Architecture"],
        "os": below["Os"],
        "created": datetime.now(UTC).isoformat(),
        "config": below["Config"],
        "rootfs": {"type": "layers", "diff_ids": layers},
    }
    manifest = [{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"] * len(layers)}]
    files = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    client().images.load(archive({**files, "layer.tar": layer}))


def _layer(container: Container) -> bytes:
    chunks, _ = container.get_archive(f"/{_SITE}/sandbox")
    with tarfile.open(fileobj=BytesIO(b"".join(chunks))) as package:
        contents = {entry.name: package.extractfile(entry) for entry in package}
        return archive({f"{_SITE}/{name}": file.read() for name, file in contents.items() if file})
