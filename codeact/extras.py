"""Optional parts, and what to say when one is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from codeact.errors import CodeActError


class MissingExtra(CodeActError, ImportError):
    """A library that one of codeact's extras brings is not installed."""


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Put the imports inside: `with needs_extra("web", "codeact serve"): import uvicorn`."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "a library").partition(".")[0]
        if library == "codeact":
            raise
        raise MissingExtra(
            f"{what} needs {library}, which is not installed. Run `pip install 'codeact[{extra}]'`."
        ) from None
