"""Creates a container that is locked down on every count."""

import math
import os
import secrets
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from docker.errors import APIError, ImageNotFound
from docker.types import Mount, Ulimit

from codeact.container import owners
from codeact.container.engine import client, docker_errors
from codeact.container.limits import Limits
from codeact.container.tree import MAX_FILES
from codeact.errors import DockerError, FileError, ImageError

_OPEN_FILES = 4096
_UNPRIVILEGED = 1000
_FEWEST_INODES, _BYTES_AN_INODE = 1000, 16384
_THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR")


def create(image: str, limits: Limits, mounts: Mapping[str, Path], command: Sequence[str] = ()) -> str:
    """The id of a container that has not started yet."""
    with docker_errors("creating the sandbox"):
        try:
            created = _create(image, limits, mounts, command)
        except ImageNotFound:
            raise ImageError(
                f"Docker has no image {image!r}. Build one with `codeact image build`."
            ) from None
        except APIError as error:
            reason = str(error.explanation)
            if "bind source path does not exist" in reason:
                raise FileError(f"Docker cannot see a mount ({reason}). Copy it in with `files`.") from None
            cores = client().info()["NCPU"]
            if "range of cpus" not in reason.lower() or cores >= limits.cpus:
                raise
            created = _create(image, limits.model_copy(update={"cpus": cores}), mounts, command)
    for warning in created.get("Warnings") or ():
        if "swap" in warning.lower():
            warnings.warn(f"Docker cannot keep the sandbox out of swap: {warning}", stacklevel=2)
        elif "discard" in warning.lower():
            owners.remove(created["Id"])
            raise DockerError(f"Docker cannot apply a limit, so no code will run: {warning}")
    return str(created["Id"])


def _create(image: str, limits: Limits, mounts: Mapping[str, Path], command: Sequence[str]) -> dict[str, Any]:
    api = client().api
    host_config = api.create_host_config(
        auto_remove=True,
        network_mode="bridge" if limits.network else "none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        ipc_mode="private",
        mem_limit=limits.memory_bytes,
        memswap_limit=limits.memory_bytes,
        nano_cpus=int(limits.cpus * 1e9),
        pids_limit=limits.pids,
        ulimits=[
            Ulimit(name=name, soft=limit, hard=limit)
            for name, limit in {"nofile": _OPEN_FILES, "core": 0, "fsize": limits.disk_bytes}.items()
        ],
        tmpfs={
            # `exec`, so that installed packages can load their compiled parts.
            "/workspace": _tmpfs(limits.workspace_bytes, "exec"),
            "/tmp": _tmpfs(limits.tmp_bytes, "noexec"),
            "/dev/shm": _tmpfs(limits.shm_bytes, "noexec"),
        },
        mounts=[_read_only(path, f"/data/{name}") for name, path in mounts.items()],
        log_config={"type": "none", "config": {}},  # type: ignore[arg-type]
        runtime=limits.runtime,
        init=False,
    )
    threads = {f"{pool}_NUM_THREADS": str(math.ceil(limits.cpus)) for pool in _THREAD_POOLS}
    # The caller's own uid can read the caller's mounts.
    user = f"{os.getuid() or _UNPRIVILEGED}:{os.getgid() or _UNPRIVILEGED}"
    # A name of our own finds the container even if the reply that holds its id is lost.
    name = f"codeact-{secrets.token_hex(8)}"
    with _undone_on_failure(name):
        created: dict[str, Any] = api.create_container(
            image,
            name=name,
            command=list(command) or None,
            user=user,
            hostname="sandbox",
            working_dir="/",
            environment={**threads, "USER": "sandbox"},
            labels=owners.labels(),
            host_config=host_config,
            # Together, these make the end of the attachment the end of stdin, and so of the container.
            stdin_open=True,
            detach=False,
            tty=False,
            use_config_proxy=False,
        )
        return created


@contextmanager
def _undone_on_failure(name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if not isinstance(error, APIError):
            owners.discard(name)
        raise


def _tmpfs(size: int, execution: str) -> str:
    # Each inode costs memory beyond `size`, and the host keeps an entry for each in the workspace.
    inodes = min(MAX_FILES, _FEWEST_INODES + size // _BYTES_AN_INODE)
    return f"rw,nosuid,nodev,{execution},mode=1777,size={size},nr_inodes={inodes}"


def _read_only(source: Path, target: str) -> Mount:
    mount = Mount(target, str(source), type="bind", read_only=True)
    # Older daemons would leave file systems mounted below the source writable.
    mount["BindOptions"] = {"NonRecursive": True}
    return mount
