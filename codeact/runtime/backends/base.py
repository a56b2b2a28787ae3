"""The `Backend` protocol, through which sandboxes, pools and batches get their containers."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from codeact.runtime.backends.limits import Limits
from codeact.runtime.backends.mounts import MountScan


class Socket(Protocol):
    """A connection to a container's stdin, stdout and stderr. Output comes in Docker's multiplexed format."""

    def settimeout(self, seconds: float) -> None:
        """Set how long later calls may block before they raise `TimeoutError`."""

    def sendall(self, data: bytes) -> None:
        """Write to the container's stdin."""

    def recv(self, size: int) -> bytes:
        """Read some output. An empty result means that the container has ended."""

    def close(self) -> None:
        """Disconnect. This may be called from another thread, and more than once."""


class Container(NamedTuple):
    """A running container.

    Close its socket before removing it: Docker does not remove a container with unread output.
    """

    id: str
    socket: Socket
    remove: Callable[[], object]


class Backend(Protocol):
    """A place where containers run: `LocalDocker`, or a Dask `Cluster`."""

    def launch(
        self, image: str | None, limits: Limits, mounts: Mapping[str, Path], command: Sequence[str] = ()
    ) -> Container:
        """Start a locked-down container.

        `image` defaults to codeact's image, and `command` to the image's command.
        """

    def capacity(self, limits: Limits) -> int:
        """How many containers with these limits fit at once."""

    def scan(self, mount: Path, store: Path) -> dict[str, MountScan]:
        """What a mount holds on each machine that has it, by the machine's name. See `scan_mount`."""

    def image_ids(self, image: str) -> dict[str, str]:
        """The id of an image on each machine that has it, by the machine's name."""
