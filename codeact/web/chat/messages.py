"""Reads a chat client's request: its questions, its files, and whether it is only a side request."""

import base64
import mimetypes
import re
from typing import Any, NamedTuple

from pydantic import BaseModel, Field

from codeact.errors import UsageError
from codeact.runtime.blobs import digest_of
from codeact.web import uploads

# Open WebUI puts excerpts of uploads, or their names, before the question. Later requests have it without them.
_EXCERPTS = re.compile(r"### Task:\nRespond to the user query.*</context>\s*", re.S)
_FILE_NAMES = re.compile(r"<attached_files>.*?</attached_files>\s*", re.S)
# What clients ask a model for their own use: Open WebUI's tasks, and the titles of LibreChat and Cherry Studio.
_SIDE_REQUEST = re.compile(
    r"\A(### Task:\n|Available Tools: |Your task is to reflect the speaker)"
    r"|\btitle\b[^.]{0,60}\b(for|of|summari[sz]ing) (the|this|our) (following |above )?(conversation|chat)\b(?! \w+s\b)"
    r"|\bsummari[sz]e (the|this) (following |above )?(conversation|chat)\b[^.]{0,60}\btitle\b"
    r"|(总结|概括)[^。]{0,10}(会话|对话)(?!记录|数|表)[^。]{0,50}标题|(为|给)(这段|以上|上述|本次)(会话|对话)[^。]{0,20}标题",
    re.I,
)


class Upload(NamedTuple):
    """A file that came as a content part."""

    name: str
    data: bytes

    @property
    def digest(self) -> str:
        return digest_of(f"{self.name}/{digest_of(self.data)}".encode())


class ChatMessage(BaseModel):
    """One message. Fields that mean nothing here are ignored."""

    role: str
    content: str | list[dict[str, Any]] | None = None

    @property
    def text(self) -> str:
        """Its words, as they were sent."""
        if not isinstance(self.content, list):
            return (self.content or "").encode(errors="replace").decode()
        texts = (str(part.get("text", "")) for part in self.content if part.get("type") == "text")
        return "\n".join(texts).encode(errors="replace").decode()

    @property
    def has_excerpts(self) -> bool:
        """Whether the client has put in parts of a file that it did not send."""
        return self.text.startswith("### Task:\nRespond to the user query") and "</context>" in self.text

    @property
    def question(self) -> str:
        """What the person wrote."""
        text = _EXCERPTS.sub("", self.text, count=1) if self.has_excerpts else self.text
        named = _FILE_NAMES.match(text)
        return text[named.end() if named else 0 :].strip()

    def uploads(self) -> list[Upload]:
        """Its files. Raises `UsageError` for a part that is neither text nor a whole file."""
        parts = self.content if isinstance(self.content, list) else []
        return [_upload(part) for part in parts if part.get("type") != "text"]


class Exchange(NamedTuple):
    """A question with its files, and the reply that the client has for it."""

    question: str
    uploads: list[Upload]
    reply: str = ""


class StreamOptions(BaseModel):
    """Whether a stream ends with the tokens used."""

    include_usage: bool = False


class ChatRequest(BaseModel):
    """OpenAI's request. Sampling and tools are the server's own, so those fields are ignored.

    With `after_request`, the reply to the last message goes on, now that this request of it has been decided.
    """

    model: str = "codeact"
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    n: int | None = Field(1, ge=1, le=1)
    user: str | None = None
    after_request: str | None = None

    @property
    def instructions(self) -> str:
        """The client's system prompt."""
        return "\n".join(m.question for m in self.messages if m.role in ("system", "developer")).strip()

    def is_side_request(self) -> bool:
        """Whether the client asks for its own use, such as for a title."""
        first, last = self.messages[0], self.messages[-1]
        asking = [last, first] if first.role in ("system", "developer") else [last]
        return any(_SIDE_REQUEST.search(message.question[:500]) for message in asking)

    def exchanges(self) -> list[Exchange]:
        """The conversation, ending with the question that has no reply yet."""
        found: list[Exchange] = []
        said = [message for message in self.messages if message.role not in ("system", "developer")]
        for message in said:
            if message.role == "user":
                found.append(Exchange(message.question, message.uploads()))
            elif message.role == "assistant" and found:
                found[-1] = found[-1]._replace(reply=found[-1].reply + message.text)
        if not said or said[-1].role != "user":
            raise UsageError("The last message must be the user's. Send a new message to go on.")
        # Some clients send a message's files as a message of their own.
        while len(found) > 1 and not found[-2].question and not found[-2].reply:
            found[-2:] = [found[-1]._replace(uploads=found[-2].uploads + found[-1].uploads)]
        return found


def _upload(part: dict[str, Any]) -> Upload:
    match part:
        case {"type": "file", "file": {"filename": str(name), "file_data": str(content)}}:
            data = _decoded(name, content)
        case {"type": "image_url", "image_url": {"url": str(content)}} if content.startswith("data:"):
            data, kind = _decoded("image", content), content[5:100].partition(";")[0]
            name = f"image-{digest_of(data)[:6]}{mimetypes.guess_extension(kind) or ''}"
        case _:
            raise UsageError(
                f"A part of type {str(part.get('type'))[:40]!r} cannot be used. Send text, or a `file` part with "
                "`filename` and `file_data`. No URL or file id is fetched."
            )
    uploads.check_name(name)
    return Upload(name, data)


def _decoded(name: str, content: str) -> bytes:
    encoded = content.partition(";base64,")[2] if content.startswith("data:") else content
    try:
        if content.startswith("data:") and ";base64," not in content[:300]:
            raise ValueError
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise UsageError(f"The content of {name[:100]!r} is not valid base64.") from None
