"""Turns errors into HTTP responses. The body is `{"error": message}`, or OpenAI's error format under /v1."""

from fastapi.responses import JSONResponse

from codeact.errors import CodeActError, FileError, RequestError, SessionError, UsageError
from codeact.language import translate
from codeact.messages import Message, text_of
from codeact.runtime.backends.limits import spell_size

_STATUSES = {UsageError: 400, FileError: 400, SessionError: 409, RequestError: 409}


class HttpError(CodeActError):
    """An error that has an HTTP status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def message_too_large(limit: int) -> Message:
    """The text of the error for a request that is larger than `limit` bytes."""
    return Message("A message may be {limit} at most. Upload it as a file.", limit=spell_size(limit))


def status_of(error: CodeActError) -> int:
    """The HTTP status for an error."""
    usual = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    return error.status if isinstance(error, HttpError) else usual


def openai_error(error: CodeActError) -> dict[str, object]:
    """The error in the format that OpenAI's clients expect."""
    kind = "invalid_request_error" if status_of(error) < 500 else "server_error"
    return {"error": {"message": _message(error), "type": kind, "param": None, "code": None}}


def response_for(error: CodeActError, path: str) -> JSONResponse:
    """The HTTP response for an error at this path."""
    status = status_of(error)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    if path.startswith("/v1/"):
        # Without this header, OpenAI's clients retry the request, and a task could run twice.
        return JSONResponse(openai_error(error), status, headers | {"x-should-retry": "false"})
    return JSONResponse({"error": _message(error)}, status, headers)


def _message(error: CodeActError) -> str:
    return translate(text_of(error)).encode(errors="replace").decode()
