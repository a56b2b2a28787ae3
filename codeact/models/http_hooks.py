"""What happens to each request to a model's server, and to each response."""

from collections.abc import Callable
from typing import Any

from codeact.credentials import Address, redact
from codeact.models.completions import make_cancellable


def event_hooks(address: Address, key: str = "") -> dict[str, list[Callable[[Any], None]]]:
    """The hooks for an httpx client. They alone hold the URL's credentials, since a chat model gets traced."""

    def redact_refusal(response: Any) -> None:
        # Servers repeat a wrong key or the URL, and the client's error goes to callbacks as it is.
        if response.is_error:
            make = type(response)
            body = make(response.status_code, headers=response.headers, stream=response.stream)
            body.read()
            response.stream = make(200, text=redact(body.text, [key, *address.secrets])).stream
            for header in ("Content-Encoding", "Content-Length"):
                response.headers.pop(header, None)

    return {"request": [make_cancellable, address.sign], "response": [redact_refusal]}
