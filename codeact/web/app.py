"""The application: the API, the page, and the door in front of both."""

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from codeact import threads
from codeact.errors import CodeActError
from codeact.runtime.limits import size_in_bytes
from codeact.session.config import Mode
from codeact.values import Value
from codeact.web import file_routes, request_routes, session_routes
from codeact.web.dependencies import Name, TheHub
from codeact.web.errors import Refusal, response_for
from codeact.web.security import Door, Keys
from codeact.web.session_manager import Hub

_STATIC = Path(__file__).with_name("static")
_router = APIRouter()


class About(Value):
    """`name` is the one that the audit log records for this token."""

    name: str
    model: str
    mode: Mode
    upload_bytes: int


@_router.get("/api/about")
def about(hub: TheHub, name: Name) -> About:
    setup = hub.agent.setup
    return About(
        name=name, model=setup.model, mode=setup.mode, upload_bytes=size_in_bytes(hub.options.upload)
    )


def build_app(hub: Hub, keys: Keys) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        threads.start(hub.tend, "tend")
        try:
            yield
        finally:
            await run_in_threadpool(hub.close)

    # FastAPI's own documentation pages load their scripts from elsewhere, so they are off.
    app = FastAPI(
        title="codeact",
        version=version("codeact"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((CodeActError, HTTPException, RequestValidationError), _refuse),
    )
    app.state.hub, app.state.keys = hub, keys
    for router in (_router, session_routes.router, file_routes.router, request_routes.router):
        # The door checks the token. This only puts it in the description of the API.
        app.include_router(router, dependencies=[Depends(HTTPBearer(auto_error=False))])
    app.add_api_route("/", lambda: FileResponse(_STATIC / "index.html"), include_in_schema=False)
    # Some systems call scripts plain text, and a browser then refuses them.
    mimetypes.add_type("text/javascript", ".js")
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_middleware(Door, keys, (hub.options.host, *hub.options.allow_hosts), _is_public)
    return app


def _is_public(path: str) -> bool:
    return path == "/" or path.startswith("/static/")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail)
    elif isinstance(error, RequestValidationError):
        problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
        error = Refusal(422, "; ".join(problems))
    assert isinstance(error, CodeActError)
    return response_for(error)
