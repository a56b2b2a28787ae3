"""Every exception that codeact raises, and the checks for a missing extra or an unsupported system.

A cell that fails is a result, not an exception.

Each message names the cause and says what to do next.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from codeact.messages import Message


class CodeActError(Exception):
    """The base of all of codeact's exceptions."""


class UsageError(CodeActError, ValueError):
    """The caller gave an argument or a setting that cannot work."""


class FileError(CodeActError):
    """A file is missing, unreadable, too large, or has a path that is not allowed."""


class DockerError(CodeActError):
    """Docker cannot be reached, or refused to do something."""


class ImageError(CodeActError):
    """The sandbox image is missing or could not be built."""


class SandboxError(CodeActError):
    """The sandbox is closed, or its container stopped answering properly."""


class ModelError(CodeActError):
    """The model cannot be reached, or gave nothing usable."""


class SessionError(CodeActError):
    """The session is unknown, closed, open elsewhere, or cannot do that now."""


class RequestError(CodeActError):
    """The approval request is unknown, already decided, or does not take that kind of answer."""


class RecipeError(CodeActError):
    """The recipe is unreadable, or the new files do not fit it."""


class UnfinishedError(CodeActError):
    """An agent in a pattern is waiting for approval, or was stopped. `result` is its `Result`."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class StoreError(CodeActError):
    """The stored sessions cannot be read or written."""


class DatabaseError(CodeActError):
    """A database server cannot be reached, or refused a query. A cell gets this as its own error."""


class McpServerError(CodeActError):
    """An MCP server cannot be reached, or its tool failed. A cell gets this as its own error."""


class MissingExtra(CodeActError, ImportError):
    """A library from one of codeact's optional extras is not installed."""


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Turn a failed import into a `MissingExtra` error that names the extra to install.

    For example: `with needs_extra("web", "codeact serve"): import uvicorn`.
    """
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or Message("a library")).partition(".")[0]
        if library == "codeact":
            raise
        raise MissingExtra(
            Message(
                "{what} needs {library}, which is not installed. Run `pip install 'codeact[{extra}]'`.",
                what=what,
                library=library,
                extra=extra,
            )
        ) from None


@contextmanager
def home_errors(place: Path, *others: type[Exception]) -> Iterator[None]:
    """Turn an `OSError`, or one of `others`, into a `StoreError` that names `place`."""
    kinds: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except kinds as error:
        reason = getattr(error, "strerror", None) or error
        raise StoreError(
            Message(
                "Cannot use the store at {place}: {reason}. Check its disk, or set CODEACT_HOME to "
                "another folder.",
                place=place,
                reason=reason,
            )
        ) from None


def refuse_windows() -> None:
    """Raise on native Windows. Call it before importing what needs `fcntl`, `termios` or `fork`."""
    if sys.platform == "win32":
        raise UsageError(
            Message("codeact does not run on native Windows: use it inside WSL2 (`wsl --install`).")
        )
