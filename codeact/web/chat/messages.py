"""Reads a chat client's request: its questions, its files, and whether it is only a side request."""

import base64
import mimetypes
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from codeact.errors import UsageError
from codeact.messages import Message
from codeact.runtime.blobs import digest_of
from codeact.web import uploads
from codeact.web.chat import excerpts, side_requests

_SYSTEM_ROLES = ("system", "developer")


@dataclass(frozen=True)
class Upload:
    """A file that came as a content part. `id` is the hash of the client's id for this upload, if it gives one."""

    name: str
    data: bytes
    id: str = ""

    @cached_property
    def digest(self) -> str:
        """The hash of its name and content."""
        return digest_of(f"{self.name}/{digest_of(self.data)}".encode())


class ChatMessage(BaseModel):
    """One message. Fields that codeact does not use are ignored."""

    role: str
    content: str | list[dict[str, Any]] | None = None

    @property
    def text(self) -> str:
        """The message's text, as it was sent."""
        if not isinstance(self.content, list):
            return (self.content or "").encode(errors="replace").decode()
        texts = (str(part.get("text", "")) for part in self.content if part.get("type") == "text")
        return "\n".join(texts).encode(errors="replace").decode()

    @property
    def has_files(self) -> bool:
        """Whether it has a part that is not text."""
        return isinstance(self.content, list) and any(part.get("type") != "text" for part in self.content)

    @cached_property
    def parts(self) -> excerpts.Separated:
        """What the person wrote, and what the client put in."""
        return excerpts.separate(self.text, self.role in _SYSTEM_ROLES)

    def uploads(self) -> list[Upload]:
        """Its files. Raises `UsageError` for a part that is neither text nor a whole file."""
        parts = self.content if isinstance(self.content, list) else []
        return [_upload(part) for part in parts if part.get("type") != "text"]


class Exchange(NamedTuple):
    """A question with its files, and the reply that the client has for it. Stored turns identify it by `wording`."""

    question: str
    wording: str
    uploads: list[Upload]
    reply: str = ""


class StreamOptions(BaseModel):
    """Whether a stream ends with a chunk that reports token usage."""

    include_usage: bool = False


class ChatRequest(BaseModel):
    """A request in OpenAI's format. The server has its own sampling settings, so those fields are ignored.

    `after_request` is the id of an approval request that has been decided. It continues the reply to the last message.
    """

    model: str = "codeact"
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: int | None = Field(1, ge=1, le=1)
    user: str | None = None
    tools: list[Any] | None = None
    tool_choice: str | dict[str, Any] | None = None
    response_format: dict[str, Any] | None = None
    after_request: str | None = None

    @property
    def instructions(self) -> str:
        """The client's system prompt."""
        return "\n".join(message.parts.words for message in self.system_messages).strip()

    @property
    def system_messages(self) -> list[ChatMessage]:
        """The messages that make up the system prompt."""
        return [message for message in self.messages if message.role in _SYSTEM_ROLES]

    @property
    def wants_json(self) -> bool:
        """Whether `response_format` asks for anything but text."""
        return (self.response_format or {}).get("type") not in (None, "text")

    def is_side_request(self) -> bool:
        """Whether the client is asking for itself, such as for a chat title. Such a request has no history or files."""
        said = [message for message in self.messages if message.role not in _SYSTEM_ROLES]
        if len(said) > 1 or any(message.role != "user" or message.has_files for message in said):
            return False
        system = "\n".join(message.text for message in self.system_messages)
        return side_requests.is_side_request(system.strip(), said[0].text.strip() if said else "")

    def check_reply_form(self) -> None:
        """Refuse a request that requires JSON or a tool call, since replies are always Markdown."""
        if self.wants_json:
            raise UsageError(
                Message(
                    "Replies are Markdown, so `response_format` cannot be met. Leave it out. For a structured "
                    "answer, call `Agent.run` with `output` from Python."
                )
            )
        if self.tool_choice not in (None, "auto", "none"):
            raise UsageError(
                Message("A client's tools are never called, so `tool_choice` cannot be met. Leave it out.")
            )

    def exchanges(self) -> list[Exchange]:
        """The conversation, ending with the question that has no reply yet."""
        found: list[Exchange] = []
        said = [message for message in self.messages if message.role not in _SYSTEM_ROLES]
        for message in said:
            if message.role == "user":
                found.append(Exchange(message.parts.words, excerpts.wording(message.text), message.uploads()))
            elif message.role == "assistant" and found:
                found[-1] = found[-1]._replace(reply=found[-1].reply + message.text)
        if not said or said[-1].role != "user":
            raise UsageError(Message("The last message must be the user's. Send a new message to continue."))
        # Some clients send a message's files as a message of their own.
        while len(found) > 1 and not found[-2].wording and not found[-2].reply:
            found[-2:] = [found[-1]._replace(uploads=found[-2].uploads + found[-1].uploads)]
        return found


def _upload(part: dict[str, Any]) -> Upload:
    id = ""
    match part:
        case {"type": "file", "file": {"filename": str(name), "file_data": str(content)}}:
            data = _decoded(name, content)
            if given := part["file"].get("file_id"):
                id = digest_of(ascii(given).encode())[:16]
        case {"type": "image_url", "image_url": {"url": str(content)}} if content.startswith("data:"):
            data, kind = _decoded("image", content), content[5:100].partition(";")[0]
            name = f"image-{digest_of(data)[:6]}{mimetypes.guess_extension(kind) or ''}"
        case _:
            raise UsageError(
                Message(
                    "A part of type {part!r} cannot be used. Send text, or a `file` part with `filename` and "
                    "`file_data`. No URL or file id is fetched.",
                    part=str(part.get("type"))[:40],
                )
            )
    uploads.check_name(name)
    return Upload(name, data, id)


def _decoded(name: str, content: str) -> bytes:
    encoded = content.partition(";base64,")[2] if content.startswith("data:") else content
    try:
        if content.startswith("data:") and ";base64," not in content[:300]:
            raise ValueError
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise UsageError(Message("The content of {name!r} is not valid base64.", name=name[:100])) from None
