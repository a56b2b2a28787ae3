"""Where a batch's containers run."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Protocol

from codeact.backends.docker.containers import Launched, launch
from codeact.backends.docker.engine import client, docker_errors
from codeact.backends.docker.image import ensure_image
from codeact.runtime.limits import Limits

# The rest is left to the daemon, and to whatever else runs beside it.
_MEMORY_SHARE = 0.8


class Backend(Protocol):
    def capacity(self, limits: Limits) -> int:
        """How many jobs fit at once."""

    def launch(
        self, image: str | None, limits: Limits, mounts: Mapping[str, Path], command: Sequence[str] = ()
    ) -> Launched: ...

    def close(self) -> None: ...


class LocalDocker:
    def capacity(self, limits: Limits) -> int:
        with docker_errors("reporting its size"):
            daemon = client().info()
        return max(1, min(int(daemon["NCPU"]), int(daemon["MemTotal"] * _MEMORY_SHARE / limits.memory_bytes)))

    def launch(
        self, image: str | None, limits: Limits, mounts: Mapping[str, Path], command: Sequence[str] = ()
    ) -> Launched:
        return launch(image or self._default_image, limits, mounts, command)

    def close(self) -> None:
        """Each container is removed by its own guest."""

    @cached_property
    def _default_image(self) -> str:
        return ensure_image()
