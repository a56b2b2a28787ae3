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

# Every kernel of a session is forked from a process that has these, so neither an undo nor a profile imports them.
_SESSION_MODULES = ("pandas", "sandbox.analyst.tables.files", "sandbox.analyst.tables.matching")


def session_modules(limits: Limits) -> tuple[str, ...]:
    """The libraries that a session's container imports ahead: none if memory is tight."""
    return _SESSION_MODULES if warm_modules(limits) else ()


def _inodes(mounts: Mapping[str, Path]) -> list[int]:
    with suppress(OSError):
        return [path.stat().st_ino for path in mounts.values()]
    return []


class Spare:
    """A container that starts in the background, and has run no code. It is taken once, or closed."""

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
        """The container, if it started, has these settings and is still there. Otherwise it is removed."""
        connection = self._pop()
        fits = same_container(self._limits, limits) and (image, mounts) == (self._image, self._mounts)
        # It would go on showing a mount that has since been replaced.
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
        # Whoever then starts a container in the usual way gets the error.
        with suppress(IndexError, CodeActError):
            return self._started.pop().result()
        return None
