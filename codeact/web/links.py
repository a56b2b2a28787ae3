"""Links to a result's plots and files, for clients that cannot send a token.

A link opens one file. It works until it expires, or until the token that it was made for is revoked.
"""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse

from codeact.messages import Message, plural
from codeact.modes.tasks.results import Result, unsaved_plots
from codeact.runtime.manifest import Entry
from codeact.session.stored import StoredSession
from codeact.web.dependencies import Manager
from codeact.web.errors import HttpError
from codeact.web.file_routes import attachment
from codeact.web.tokens import CALLER

PREFIX = "/links/"
_MAX_LINKS = 40
# Only these types are shown inline, because they cannot contain a script.
_PICTURES = {"png": "image/png", "jpg": "image/jpeg", "jpeg": "image/jpeg", "webp": "image/webp"}

router = APIRouter(tags=["links"])


class FileLink(NamedTuple):
    """A link, with the path of its file."""

    path: str
    url: str

    @property
    def is_picture(self) -> bool:
        return _picture_type(self.path) is not None


def links_to(
    stored: StoredSession, result: Result, base_url: str, seconds: float
) -> tuple[list[FileLink], int]:
    """Make links to the result's plots and files for the caller. Also returns how many files got no link."""
    plots = [(f"plot-{number}.png", plot) for number, plot in enumerate(unsaved_plots(result), 1)]
    files: list[tuple[str, Entry | bytes]] = [*plots, *result.files.entries.items()]
    links = []
    for path, file in files[:_MAX_LINKS]:
        secret = stored.link(name := path.rpartition("/")[2], file, seconds, CALLER.get().digest)
        links.append(FileLink(path, f"{base_url}{PREFIX}{stored.id}/{secret}/{quote(name, safe='')}"))
    return links, len(files) - len(links)


def more_files(count: int) -> Message:
    """The note about the files that got no link."""
    return plural(
        "The session's page has {count} more file.", "The session's page has {count} more files.", count
    )


@router.get(PREFIX + "{session}/{secret}/{name}", response_class=Response)
def open_link(session: str, secret: str, name: str, request: Request, manager: Manager) -> Response:
    """The file that a link names. This needs no token."""
    with suppress(HttpError):
        stored = manager.stored(session)
        link = stored.find_link(secret)
        if link and link.name == name and request.app.state.keys.is_link_valid(link.token, stored.owner):
            kind = _picture_type(name)
            # This header lets a chat client on another origin show the picture.
            headers = {"Cross-Origin-Resource-Policy": "cross-origin"} if kind else attachment(name)
            headers["Content-Length"] = str(link.entry.size)
            return StreamingResponse(
                stored.linked_content(link), 200, headers, kind or "application/octet-stream"
            )
    raise HttpError(
        404,
        Message(
            "This link has expired, is incomplete, or belongs to a revoked token. The files are on the session's page."
        ),
    )


def _picture_type(name: str) -> str | None:
    return _PICTURES.get(name.rpartition(".")[2].lower())
