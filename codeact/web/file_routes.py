"""The API for a session's files. A caller names files inside the session, and never a path on the host."""

import tempfile
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import Response, StreamingResponse
from starlette.requests import ClientDisconnect

from codeact.analyst.exports import report_of
from codeact.analyst.session import session_recipe
from codeact.errors import FileError, home_errors
from codeact.language import translate
from codeact.messages import Message
from codeact.runtime.blobs import content
from codeact.session.notebook import notebook_text
from codeact.session.stored import StoredSession
from codeact.text import one_line, visible
from codeact.values import Value
from codeact.web import uploads
from codeact.web.dependencies import Manager, Stored
from codeact.web.errors import HttpError
from codeact.web.session_manager import SessionManager
from codeact.web.status import contents_of

router = APIRouter(prefix="/api/sessions/{id}", tags=["files"])

_BYTES = "application/octet-stream"
_RAW_BODY = {"requestBody": {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}}


@router.put("/files", status_code=201, openapi_extra=_RAW_BODY)
async def upload(
    name: str, request: Request, manager: Manager, stored: Stored, replace: bool = False
) -> list[str]:
    """Upload the body as an input called `name`. Returns the file's path in the session."""
    uploads.check_name(name)
    uploads.check_size(manager, name, int(request.headers.get("content-length", 0)))
    with home_errors(manager.sessions.home), tempfile.TemporaryDirectory(prefix="codeact-upload-") as folder:
        path = Path(folder, name)
        with path.open("wb") as file:
            try:
                async for chunk in request.stream():
                    uploads.check_size(manager, name, file.tell() + len(chunk))
                    await run_in_threadpool(file.write, chunk)
            except ClientDisconnect:
                raise FileError(
                    Message("The upload of {name} was interrupted. Try again.", name=name)
                ) from None
        return await run_in_threadpool(_add, manager, stored, path, replace)


@router.get("/files", response_class=Response)
def download(path: str, stored: Stored) -> Response:
    """Download one of the session's files."""
    files = contents_of(stored).files
    if (entry := files.entries.get(path)) is None:
        raise HttpError(404, Message("The session has no file {path!r}.", path=path))
    headers = {**attachment(path.rpartition("/")[2]), "Content-Length": str(entry.size)}
    return StreamingResponse(content(files.blobs, entry), 200, headers, _BYTES)


@router.get("/notebook", response_class=Response)
def notebook(stored: Stored) -> Response:
    """Download the session as a Jupyter notebook."""
    return Response(notebook_text(stored), 200, attachment(f"{stored.id}.ipynb"), _BYTES)


@router.get("/report", response_class=Response)
def report(stored: Stored, format: Literal["html", "docx", "xlsx"] = "html") -> Response:
    """Download a report of the session."""
    return Response(report_of(stored, f".{format}"), 200, attachment(f"{stored.id}.{format}"), _BYTES)


class RecipeFile(Value):
    """A recipe's text, whether replaying it gave the same results, and notes for its user."""

    text: str
    reproduced: bool
    notes: list[str]


@router.post("/recipe")
def recipe(manager: Manager, stored: Stored) -> RecipeFile:
    """Make a recipe of the session's work, and replay it once."""
    with manager.using(stored.id) as session:
        text, reproduced, notes = session_recipe(session)
    return RecipeFile(text=text, reproduced=reproduced, notes=[visible(translate(note)) for note in notes])


def attachment(name: str) -> dict[str, str]:
    """The header that makes a browser save the response under this name."""
    return {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(one_line(name), safe='')}"}


def _add(manager: SessionManager, stored: StoredSession, path: Path, replace: bool) -> list[str]:
    with manager.using(stored.id) as session:
        return uploads.add(manager, session, path, replace)
