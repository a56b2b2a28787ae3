"""The containers of one worker thread."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Literal

from codeact import threads
from codeact.errors import CodeActError
from codeact.runtime.backends.base import Backend
from codeact.runtime.backends.limits import Limits
from codeact.runtime.connection import SandboxConnection
from codeact.runtime.pool import warm_modules
from codeact.workspace.workspace import SandboxSpec

Isolation = Literal["container", "process"]

_COMMAND = ("python", "-I", "-m", "sandbox.jobs")
_IMPORT_SECONDS = 120
# The libraries that are slow to import, and after which it is still safe to fork.
_LIBRARY = re.compile(
    r"^(?:import|from) +((?:numpy|pandas|matplotlib|scipy|sklearn|statsmodels|seaborn|openpyxl)\b[\w.]*)",
    re.M,
)


class JobConnection(SandboxConnection):
    """A container that runs jobs."""

    def __init__(self, backend: Backend, spec: SandboxSpec, limits: Limits) -> None:
        super().__init__(backend, limits, spec.image, spec.mounts, command=_COMMAND)
        self._imported: set[str] = set()

    def warm(self, modules: list[str]) -> None:
        """Import any of these modules that the container has not imported yet."""
        if missing := [module for module in modules if module not in self._imported]:
            self.request("warm", modules=missing)
            self.finish(silence=_IMPORT_SECONDS)
            self._imported.update(missing)


class WorkerContainers:
    """Starts, reuses and removes the containers of one worker thread.

    `more_to_come` says whether more jobs are queued, so that it is worth starting a container in advance.
    """

    def __init__(
        self, backend: Backend, spec: SandboxSpec, isolation: Isolation, more_to_come: Callable[[], bool]
    ) -> None:
        self._backend, self._spec, self._more_to_come = backend, spec, more_to_come
        self._reusing = isolation == "process"
        self._next: Future[JobConnection] | JobConnection | None = None
        self._removal: Future[None] | None = None
        #: Whether any container has started.
        self.has_started = False

    @contextmanager
    def connection(self, code: str) -> Iterator[SandboxConnection]:
        """A container for a job that is cleared to run."""
        limits = self._spec.limits
        modules = [*(warm_modules(limits) if self._reusing else ()), *_libraries(code, limits)]
        ready, self._next = self._next, None
        connection = ready.result() if isinstance(ready, Future) else ready or self._start(limits, modules)
        try:
            connection.warm(modules)
            if not self._reusing and self._more_to_come():
                self._next = threads.start(lambda: self._start(limits, modules), "job-start")
            yield connection
        except BaseException:
            # Whatever ended this container may also have ended the one that was started in advance.
            connection.close()
            self.close()
            raise
        if self._reusing and not connection.closed:
            self._next = connection
        else:
            self._remove(connection)

    @contextmanager
    def unshared(self, code: str) -> Iterator[SandboxConnection]:
        """A container that no other job uses, whatever the isolation, for flagged code that is not approved yet."""
        limits = self._spec.limits
        connection = self._start(limits, _libraries(code, limits))
        try:
            yield connection
        finally:
            self._remove(connection)

    def close(self) -> None:
        """Remove the container that is ready, and wait for the last removal."""
        ready, self._next = self._next, None
        with suppress(CodeActError):
            if connection := ready.result() if isinstance(ready, Future) else ready:
                connection.close()
        self._await_removal()

    def _start(self, limits: Limits, modules: list[str]) -> JobConnection:
        connection = JobConnection(self._backend, self._spec, limits)
        self.has_started = True
        try:
            connection.warm(modules)
        except BaseException:
            connection.close()
            raise
        return connection

    def _remove(self, connection: SandboxConnection) -> None:
        """Remove a container in the background. It first waits for the previous removal, so that none pile up."""
        self._await_removal()
        self._removal = threads.start(connection.close, "job-removal")

    def _await_removal(self) -> None:
        if self._removal:
            wait([self._removal])


def _libraries(code: str, limits: Limits) -> list[str]:
    return _LIBRARY.findall(code)[:50] if warm_modules(limits) else []
