"""OpenAI's routes for models and chat completions."""

import asyncio
import json
import re
import secrets
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Header, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, Response, StreamingResponse
from langchain_core.messages import convert_to_messages

from codeact import threads
from codeact.agent import models_of
from codeact.credentials import without_link_secrets
from codeact.errors import UsageError
from codeact.language import READER
from codeact.messages import Message
from codeact.models.parsing.replies import strip_reasoning
from codeact.models.usage import Usage
from codeact.web.chat import markdown
from codeact.web.chat.matching import Sender
from codeact.web.chat.messages import ChatRequest
from codeact.web.chat.replying import Replier, Reply
from codeact.web.dependencies import Manager, User
from codeact.web.errors import HttpError, openai_error
from codeact.web.session_manager import SessionManager, public_error

PATH = "/v1/chat/completions"
#: "codeact-plain" is the server's model without a sandbox. Clients use it for jobs such as writing a chat's title.
_AGENT, _PLAIN = "codeact", "codeact-plain"
_POLL_SECONDS, _KEEP_ALIVE_SECONDS = 0.05, 5
_CHINESE = re.compile("[\u4e00-\u9fff]")
_ROLES = ("system", "developer", "user", "assistant")

router = APIRouter(tags=["chat"])

Work = Callable[[Callable[[str], object], Callable[[], bool]], Reply]


@router.get("/v1/models")
def list_models() -> dict[str, Any]:
    """The models, as OpenAI lists them."""
    return {"object": "list", "data": [read_model(name) for name in (_AGENT, _PLAIN)]}


@router.get("/v1/models/{name}")
def read_model(name: str) -> dict[str, Any]:
    """One of the models."""
    if name not in (_AGENT, _PLAIN):
        raise HttpError(404, Message("There is no model {name!r} here. Ask for 'codeact'.", name=name[:100]))
    return {"id": name, "object": "model", "created": 0, "owned_by": "codeact"}


@router.post(PATH, response_class=Response)
async def complete(
    asked: ChatRequest,
    request: Request,
    manager: Manager,
    user: User,
    chat: Annotated[str, Header(alias="X-OpenWebUI-Chat-Id", max_length=200)] = "",
    person: Annotated[str, Header(alias="X-OpenWebUI-User-Id", max_length=200)] = "",
) -> Response:
    """Answer the last message, in its conversation's session. Disconnecting interrupts the task."""
    read_model(asked.model)
    # A chat client does not say which language its user reads, so guess from their messages.
    chinese = any(
        _CHINESE.search(message.parts.words) for message in asked.messages if message.role == "user"
    )
    READER.set("zh" if chinese else None)
    work: Work
    if not (is_side_request := asked.is_side_request()):
        asked.check_reply_form()
    if asked.model == _PLAIN or is_side_request:
        if any(message.has_files for message in asked.messages):
            raise UsageError(Message("The model 'codeact-plain' cannot read files. Ask for 'codeact'."))
        work = lambda _, stop: _plain_reply(manager, asked, stop)  # noqa: E731
    else:
        base_url = (manager.options.public_url or str(request.base_url)).rstrip("/")
        sender = Sender(user.name, asked.user or "", person, chat)
        work = (await run_in_threadpool(Replier, manager, sender, asked, base_url)).reply
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": asked.model}
    if asked.stream:
        return StreamingResponse(_stream(work, asked, head), media_type="text/event-stream")
    stop = threading.Event()
    running = asyncio.wrap_future(threads.start(lambda: work(lambda _: None, stop.is_set), "chat"))
    while not (await asyncio.wait([running], timeout=10 * _POLL_SECONDS))[0]:
        if await request.is_disconnected():
            stop.set()
    try:
        reply = running.result()
    except Exception as error:
        raise public_error(error) from None
    choice = {"index": 0, "message": {"role": "assistant", "content": reply.text}, "finish_reason": "stop"}
    whole = {"object": "chat.completion", "choices": [choice], "usage": _usage(reply.usage)}
    return JSONResponse(head | whole | _own_fields(reply))


async def _stream(work: Work, asked: ChatRequest, head: dict[str, Any]) -> AsyncIterator[str]:
    def chunk(delta: dict[str, str] | None, finish: str | None = None, **more: object) -> str:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return _event(head | {"object": "chat.completion.chunk", "choices": choices} | more)

    stop, steps, sent_at = threading.Event(), list[str](), time.monotonic()
    running = asyncio.wrap_future(threads.start(lambda: work(steps.append, stop.is_set), "chat"))
    try:
        yield chunk({"role": "assistant", "content": ""})
        while not running.done() or steps:
            await asyncio.wait([running], timeout=0 if steps else _POLL_SECONDS)
            if steps or time.monotonic() - sent_at > _KEEP_ALIVE_SECONDS:
                yield chunk({"reasoning_content": steps.pop(0)}) if steps else ": working\n\n"
                sent_at = time.monotonic()
    finally:
        stop.set()
        running.cancel()
    try:
        reply = running.result()
    except Exception as error:
        yield _event(openai_error(public_error(error)))
        return
    yield chunk({"content": reply.text})
    yield chunk({}, "stop", **_own_fields(reply))
    if asked.stream_options and asked.stream_options.include_usage:
        yield chunk(None, usage=_usage(reply.usage))
    yield "data: [DONE]\n\n"


def _plain_reply(manager: SessionManager, asked: ChatRequest, stop: Callable[[], bool]) -> Reply:
    messages = convert_to_messages(
        (message.role.replace("developer", "system"), without_link_secrets(message.text))
        for message in asked.messages
        if message.role in _ROLES
    )
    if asked.wants_json:
        shape = json.dumps(asked.response_format, ensure_ascii=False)
        messages[-1].content = f"{messages[-1].text}\n\nReply with only JSON, in this format: {shape}"
    completion = models_of(manager.agent).model.ask(messages, cancelled=stop)
    return Reply(markdown.inert(strip_reasoning(completion.text)), completion.usage)


def _own_fields(reply: Reply) -> dict[str, Any]:
    """codeact's additions to OpenAI's format. The Pipe for Open WebUI reads them."""
    request = reply.request
    waiting = request and {"id": request.id, "kind": request.kind, "card": markdown.card(request)}
    return {"codeact": {"session": reply.session, "request": waiting}}


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
    }


def _event(data: dict[str, Any]) -> str:
    return f"data: {json.dumps(data)}\n\n"
