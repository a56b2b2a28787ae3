"""A ChatOllama that never truncates a prompt or alters a tool argument. This module is slow to import."""

import json
from collections.abc import Iterator
from typing import Any

import httpx
from langchain_ollama import ChatOllama

from codeact.credentials import Address
from codeact.models.http_hooks import event_hooks
from codeact.models.ollama_address import is_loopback
from codeact.models.providers import CONNECT_SECONDS


class _ExactChatOllama(ChatOllama):
    def _create_chat_stream(self, *args: Any, **options: Any) -> Iterator[Any]:
        part: Any
        for part in super()._create_chat_stream(*args, **options):
            for call in part.message.tool_calls or ():
                # Given a dict, ChatOllama would parse any string in it that looks like JSON, such as a file's text.
                call.function.arguments = json.dumps(call.function.arguments)
            yield part


def _forbid_truncation(request: httpx.Request) -> httpx.Request:
    """Ask Ollama to refuse a long prompt instead of truncating it. Ollama's client has no option for this."""
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    body = json.loads(request.content) | {"truncate": False}
    return httpx.Request(
        request.method, request.url, headers=headers, json=body, extensions=request.extensions
    )


def connect(name: str, address: Address) -> ChatOllama:
    url = address.url
    return _ExactChatOllama(
        model=name,
        base_url=url,
        client_kwargs={
            "trust_env": not is_loopback(url),
            # Loading the certificates is slow, and plain HTTP has no use for them.
            "verify": url.startswith("https"),
            "timeout": httpx.Timeout(None, connect=CONNECT_SECONDS),
        },
        # `auth` is the only httpx hook that can replace a request.
        sync_client_kwargs={"auth": _forbid_truncation, "event_hooks": event_hooks(address)},
    )
