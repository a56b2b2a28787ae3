"""How errors leave the server: a status, and `{"error": message}`."""

from fastapi.responses import JSONResponse

from codeact.errors import CodeActError, FileError, RequestError, SessionError, UsageError
from codeact.language import translate

_STATUSES = {UsageError: 400, FileError: 400, SessionError: 409, RequestError: 409}


class HttpError(CodeActError):
    """An error that has an HTTP status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def response_for(error: CodeActError) -> JSONResponse:
    """The HTTP response for an error."""
    usual = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    status = error.status if isinstance(error, HttpError) else usual
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": translate(str(error)).encode(errors="replace").decode()}, status, headers)
