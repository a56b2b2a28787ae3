"""`Spare`: one container that a session starts before it needs it."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from codeact import threads
from codeact.errors import CodeActError
from codeact.runtime.backends.base import Backend
from codeact.runtime.backends.limits import Limits, same_container
from codeact.runtime.connection import SandboxConnection
from codeact.runtime.pool import warm_modules

# A session's kernels are forked from a process that has imported these, so an undo or a file profile does not have
# to import them again.
_SESSION_MODULES = ("pandas", "sandbox.analyst.tables.files", "sandbox.analyst.tables.matching")


def session_modules(limits: Limits) -> tuple[str, ...]:
    """The libraries that a session's container imports in advance, or none if memory is tight."""
    return _SESSION_MODULES if warm_modules(limits) else ()


def _inodes(mounts: Mapping[str, Path]) -> list[int]:
    with suppress(OSError):
        return [path.stat().st_ino for path in mounts.values()]
    return []


class Spare:
    """A container that starts in the background and has run no code. It is either taken once or closed."""

    def __init__(
        self, backend: Backend, limits: Limits, image: str | None, mounts: Mapping[str, Path]
    ) -> None:
        self._limits, self._image, self._mounts = limits, image, dict(mounts)
        self._inodes = _inodes(mounts)
        modules = session_modules(limits)
        self._started = [
            threads.start(lambda: SandboxConnection(backend, limits, image, self._mounts, modules), "spare")
        ]

    def take(self, limits: Limits, image: str | None, mounts: Mapping[str, Path]) -> SandboxConnection | None:
        """Return the container if it started, has these settings and is still running. Otherwise remove it."""
        connection = self._pop()
        fits = same_container(self._limits, limits) and (image, mounts) == (self._image, self._mounts)
        # If a mounted file or folder has been replaced, the container would still see the old one.
        fits = fits and _inodes(mounts) == self._inodes
        if connection and not (fits and connection.answers()):
            connection.close()
            return None
        return connection

    def close(self) -> None:
        """Remove the container, unless it was taken."""
        if connection := self._pop():
            connection.close()

    def _pop(self) -> SandboxConnection | None:
        # Ignore a failed start. The caller then starts a container in the usual way, and gets the error from that.
        with suppress(IndexError, CodeActError):
            return self._started.pop().result()
        return None
