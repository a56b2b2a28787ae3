"""Where the server listens, and how much it takes."""

from pydantic import Field

from codeact.backends.limits import Size
from codeact.tasks.config import MAX_ATTEMPTS
from codeact.values import Options

MAX_JSON_BYTES = 1 << 20


class ServerOptions(Options):
    """The options of the web server.

    `allow_hosts` are names by which the server may be reached, beside loopback and `host`.
    `sessions` may be open at once, and one gives up its container after `idle` seconds. `upload` bounds a file.
    `page_attempts` takes the place of a session's `attempts` for the tasks that are given on the page.
    """

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8765, ge=0, le=65535)
    allow_hosts: tuple[str, ...] = ()
    sessions: int = Field(20, ge=1)
    idle: float = Field(600, gt=0)
    upload: Size = "200m"
    page_attempts: int | None = Field(None, ge=1, le=MAX_ATTEMPTS)
