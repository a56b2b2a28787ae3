"""The httpx hooks for requests to a model's server. They add credentials, and redact them from error responses."""

from collections.abc import Callable
from typing import Any

from codeact.credentials import Address, redact
from codeact.models.completions import make_cancellable


def event_hooks(address: Address, key: str = "") -> dict[str, list[Callable[[Any], None]]]:
    """The hooks for an httpx client. Only they hold the URL's credentials, because a chat model's fields get traced."""

    def redact_refusal(response: Any) -> None:
        # A server's error may quote a wrong key or the URL, and LangChain passes that error on to callbacks.
        if response.is_error:
            make = type(response)
            body = make(response.status_code, headers=response.headers, stream=response.stream)
            body.read()
            response.stream = make(200, text=redact(body.text, [key, *address.secrets])).stream
            for header in ("Content-Encoding", "Content-Length"):
                response.headers.pop(header, None)

    return {"request": [make_cancellable, address.sign], "response": [redact_refusal]}
