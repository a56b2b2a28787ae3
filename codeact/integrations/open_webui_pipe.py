"""
title: codeact
description: Answers questions about uploaded files by running Python in codeact's sandbox.
"""

# Paste this file into Open WebUI as a function. It runs there, so it cannot import codeact.

import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import httpx
from pydantic import BaseModel, Field

Json = dict[str, Any]


class Pipe:
    """An Open WebUI model that sends whole uploaded files to codeact, and asks for approval in a dialog."""

    class Valves(BaseModel):
        """The administrator's settings."""

        url: str = Field("http://127.0.0.1:8765", description="Where Open WebUI reaches `codeact serve`.")
        token: str = Field(
            "", description="For people who have no token of their own. Give it the role `use`."
        )

    class UserValves(BaseModel):
        """Each person's settings."""

        token: str = Field("", description="Your own token, from `codeact token issue`.")

    def __init__(self) -> None:
        self.valves = self.Valves()

    async def pipe(
        self,
        body: Json,
        __user__: Json,
        __files__: list[Json] | None = None,
        __chat_id__: str | None = None,
        __task__: str | None = None,
        __event_call__: Callable[[Json], Awaitable[object]] | None = None,
    ) -> AsyncIterator[str | Json]:
        """Reply to the last message. Open WebUI requires these parameter names."""
        token = getattr(__user__.get("valves"), "token", "") or self.valves.token
        if not token:
            raise RuntimeError("Set a codeact token in this function's valves.")
        *earlier, last = body["messages"]
        if not __task__ and (parts := await _file_parts(__files__ or [], __user__["id"])):
            content = last["content"]
            texts = content if isinstance(content, list) else [{"type": "text", "text": content}]
            last = {**last, "content": [*texts, *parts]}
        asked = {
            "model": "codeact-plain" if __task__ else "codeact",
            "messages": [*earlier, last],
            "user": __user__["id"],
            "stream": True,
        }
        headers = {"Authorization": f"Bearer {token}", "X-OpenWebUI-Chat-Id": __chat_id__ or ""}
        async with httpx.AsyncClient(base_url=self.valves.url, headers=headers, timeout=120) as http:
            while True:
                text, request = "", None
                async for chunk in _chunks(http, asked):
                    delta = chunk["choices"][0]["delta"]
                    text += delta.get("content", "")
                    request = chunk.get("codeact", {}).get("request")
                    if delta.get("reasoning_content") and body.get("stream"):
                        yield chunk
                if not request or request["kind"] == "question" or not __event_call__:
                    break
                answer = await __event_call__(
                    {"type": "confirmation", "data": {"title": "codeact", "message": request["card"]}}
                )
                # If the dialog times out or the browser closes, the answer is a dict. The request stays in the inbox.
                if not isinstance(answer, bool):
                    break
                decision = {"type": "approve" if answer else "reject"}
                # This fails if the request was decided meanwhile, or needs another approver. The reply explains it.
                decided = await http.post(f"/api/requests/{request['id']}", json=decision)
                if not decided.is_success and await _is_waiting(http, request["id"]):
                    break
                asked["after_request"] = request["id"]
        yield text


async def _chunks(http: httpx.AsyncClient, asked: Json) -> AsyncIterator[Json]:
    try:
        async with http.stream("POST", "/v1/chat/completions", json=asked) as response:
            if not response.is_success:
                raise RuntimeError(json.loads(await response.aread())["error"]["message"])
            async for line in response.aiter_lines():
                if line.startswith("data: {"):
                    if "error" in (chunk := json.loads(line.removeprefix("data: "))):
                        raise RuntimeError(chunk["error"]["message"])
                    yield chunk
    except httpx.TransportError as error:
        raise RuntimeError(f"Cannot reach codeact at {http.base_url}: {error!r}") from None


async def _is_waiting(http: httpx.AsyncClient, request: str) -> bool:
    return bool((await http.get(f"/api/requests/{request}")).json().get("state", "waiting") == "waiting")


async def _file_parts(files: list[Json], user: str) -> list[Json]:
    """The person's uploads in this chat, as content parts."""
    parts = []
    for item in files:
        if item.get("type") != "file":
            continue
        from open_webui.models.files import Files
        from open_webui.storage.provider import Storage

        # The browser sends the list, so its paths are not trusted.
        if not (file := await Files.get_file_by_id_and_user_id(item["id"], user)):
            raise RuntimeError(f"{item.get('name')} is not one of your uploads. Upload it again.")
        data = base64.b64encode(Path(Storage.get_file(file.path)).read_bytes()).decode()
        # All of a chat's files come with every message. The id tells the server which ones were uploaded again.
        upload = {"filename": file.filename, "file_data": data, "file_id": item["id"]}
        parts.append({"type": "file", "file": upload})
    return parts
