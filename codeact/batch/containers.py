"""The containers of one worker thread."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

from codeact import threads
from codeact.backends.base import Site
from codeact.errors import CodeActError
from codeact.runtime.connection import Guest
from codeact.runtime.limits import Limits
from codeact.runtime.pool import warm_modules
from codeact.workspace.workspace import Equipment

Isolation = Literal["container", "process"]

_COMMAND = ("python", "-I", "-m", "sandbox.jobs")
_IMPORT_SECONDS = 120
# Those that are slow to import, and safe to fork afterwards.
_LIBRARY = re.compile(
    r"^(?:import|from) +((?:numpy|pandas|matplotlib|scipy|sklearn|statsmodels|seaborn|openpyxl)\b[\w.]*)",
    re.M,
)


class JobGuest(Guest):
    """A container that runs jobs."""

    def __init__(self, site: Site, equipment: Equipment, limits: Limits) -> None:
        super().__init__(
            limits, equipment.image, equipment.mounts, (), partial(site.launch, command=_COMMAND)
        )
        self._imported: set[str] = set()

    def warm(self, modules: list[str]) -> None:
        if missing := [module for module in modules if module not in self._imported]:
            self.order("warm", modules=missing)
            self.finish(silence=_IMPORT_SECONDS)
            self._imported.update(missing)


class Lane:
    """`more_to_come` says whether a container that is started ahead would be used."""

    def __init__(
        self, site: Site, equipment: Equipment, isolation: Isolation, more_to_come: Callable[[], bool]
    ) -> None:
        self._site, self._equipment, self._more_to_come = site, equipment, more_to_come
        self._reusing = isolation == "process"
        self._next: Future[JobGuest] | JobGuest | None = None
        self._removal: Future[None] | None = None
        #: Whether any container has started.
        self.proven = False

    @contextmanager
    def guest(self, code: str) -> Iterator[Guest]:
        """For a job's real run."""
        limits = self._equipment.limits
        modules = [*(warm_modules(limits) if self._reusing else ()), *_libraries(code, limits)]
        ready, self._next = self._next, None
        guest = ready.result() if isinstance(ready, Future) else ready or self._start(limits, modules)
        try:
            guest.warm(modules)
            if not self._reusing and self._more_to_come():
                self._next = threads.start(lambda: self._start(limits, modules), "job-start")
            yield guest
        except BaseException:
            # Whatever ended this one may have taken the next too.
            guest.close()
            self.close()
            raise
        if self._reusing and not guest.closed:
            self._next = guest
        else:
            self._remove(guest)

    @contextmanager
    def throwaway(self, code: str) -> Iterator[Guest]:
        """For a rehearsal. Code that nobody has approved yet shares a container with nothing."""
        limits = self._equipment.limits.model_copy(update={"network": False})
        guest = self._start(limits, _libraries(code, limits))
        try:
            yield guest
        finally:
            self._remove(guest)

    def close(self) -> None:
        ready, self._next = self._next, None
        with suppress(CodeActError):
            if guest := ready.result() if isinstance(ready, Future) else ready:
                guest.close()
        self._await_removal()

    def _start(self, limits: Limits, modules: list[str]) -> JobGuest:
        guest = JobGuest(self._site, self._equipment, limits)
        self.proven = True
        try:
            guest.warm(modules)
        except BaseException:
            guest.close()
            raise
        return guest

    def _remove(self, guest: Guest) -> None:
        """Beside the next job. Waiting for the one before keeps used containers from piling up."""
        self._await_removal()
        self._removal = threads.start(guest.close, "job-removal")

    def _await_removal(self) -> None:
        if self._removal:
            wait([self._removal])


def _libraries(code: str, limits: Limits) -> list[str]:
    return _LIBRARY.findall(code)[:50] if warm_modules(limits) else []
