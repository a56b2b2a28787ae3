"""Where the server listens, and how much it takes."""

from pydantic import DirectoryPath, Field

from codeact.modes.tasks.config import MAX_ATTEMPTS
from codeact.runtime.backends.limits import Size
from codeact.values import Options

MAX_JSON_BYTES = 1 << 20


class ServerOptions(Options):
    """The options of the web server.

    `allow_hosts` are names by which the server may be reached, beside loopback and `host`.
    `sessions` may be open at once, and one gives up its container after `idle` seconds. `upload` bounds a file.
    `page_attempts` takes the place of a session's `attempts` for the tasks that are given on the page or in a chat.
    Each person who does not administer may have `person_sessions` open, and `person_bytes` stored.
    The files in `chat_folder` are copied into each chat's session.
    Links start with `public_url`, and last `link_seconds`.
    """

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8765, ge=0, le=65535)
    allow_hosts: tuple[str, ...] = ()
    sessions: int = Field(20, ge=1)
    idle: float = Field(600, gt=0)
    upload: Size = "200m"
    page_attempts: int | None = Field(None, ge=1, le=MAX_ATTEMPTS)
    person_sessions: int = Field(5, ge=1)
    person_bytes: Size = "2g"
    chat_folder: DirectoryPath | None = None
    public_url: str | None = Field(None, pattern=r"^https?://[^\s()<>?#]+$")
    link_seconds: float = Field(7 * 24 * 3600, gt=0)
