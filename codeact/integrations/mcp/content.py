"""What the client is sent: cells and files for its model, and requests as forms for its person."""

import base64
from collections.abc import Iterable
from typing import Any, Literal

from mcp.types import (
    CallToolResult,
    ClientCapabilities,
    ContentBlock,
    ElicitRequestFormParams,
    ElicitResult,
    ImageContent,
    TextContent,
)

from codeact.errors import FileError
from codeact.gate.requests import DecisionType, Request
from codeact.integrations.cells import OUTPUT_TOKENS, failed
from codeact.integrations.runner import how_to_decide
from codeact.prompts.templates import observe
from codeact.session.session import Session
from codeact.store.states import Outcome
from codeact.text import decode_text, listed, one_line

Encoding = Literal["text", "base64"]

_MAX_IMAGES = 8
_MAX_IMAGE_BYTES = 3 << 20
_MAX_LISTED = 500
_PAGE = 20_000
_IMAGES = {b"\x89PNG\r\n\x1a\n": "image/png", b"\xff\xd8\xff": "image/jpeg"}


def tool_result(text: str, images: Iterable[ImageContent] = (), error: bool = False) -> CallToolResult:
    content: list[ContentBlock] = [TextContent(type="text", text=text), *images]
    return CallToolResult(content=content, is_error=error)


def of_outcome(outcome: Outcome) -> CallToolResult:
    plots = outcome.cell.images if outcome.cell else []
    images = [image for plot in plots if (image := _image(plot))][:_MAX_IMAGES]
    text = observe(outcome, OUTPUT_TOKENS)
    if len(images) < len(plots):
        text += f"\nOnly {len(images)} of the plots are attached. The rest were too many or too large."
    return tool_result(text, images, failed(outcome))


def waiting(request: Request) -> str:
    why = listed([finding.message for finding in request.findings], 5)
    return (
        f"Request {request.id} waits for the user{f' ({why})' if why else ''}. Tell them so. "
        f"{how_to_decide(request)} Then call `resume`, or call `withdraw` to do without it."
    )


def of_files(session: Session) -> CallToolResult:
    sizes, inputs = session.files.sizes(), set(session.inputs)
    lines = [f"{one_line(path)} (the user's, read-only)" for path in sorted(inputs - sizes.keys())]
    for path, size in sorted(sizes.items()):
        owner = ", the user's" if path in inputs else ""
        lines.append(f"{one_line(path)} ({size:,} bytes{owner})")
    more = [f"and {len(lines) - _MAX_LISTED:,} more"] if len(lines) > _MAX_LISTED else []
    return tool_result("\n".join(lines[:_MAX_LISTED] + more) or "There are no files.")


def of_file(path: str, data: bytes, encoding: Encoding, offset: int) -> CallToolResult:
    if encoding == "text" and (image := _image(data)):
        return tool_result(one_line(path), [image])
    text = base64.b64encode(data).decode() if encoding == "base64" else decode_text(data)
    if text is None:
        raise FileError(f"{path} is not text in a usual encoding. Read it with run_python, or as base64.")
    end = offset + _PAGE
    more = f"\n[{len(text):,} characters in all. For more, use offset={end}]" if end < len(text) else ""
    return tool_result(text[offset:end] + more or "(no text)")


def _image(data: bytes) -> ImageContent | None:
    kind = next((kind for start, kind in _IMAGES.items() if data.startswith(start)), None)
    if not kind or len(data) > _MAX_IMAGE_BYTES:
        return None
    return ImageContent(type="image", data=base64.b64encode(data).decode(), mime_type=kind)


def can_ask(capabilities: ClientCapabilities | None) -> bool:
    """A client that names no kind of elicitation is one that shows forms."""
    kinds = capabilities.elicitation if capabilities else None
    return kinds is not None and (kinds.form is not None or kinds.url is None)


def form(request: Request) -> ElicitRequestFormParams:
    # Never a form without a required field: some clients accept those without showing them.
    fields: dict[str, Any] = (
        {"answer": {"type": "string", "title": "Your answer"}}
        if request.kind == "question"
        else {
            "approve": {"type": "boolean", "title": "Approve", "default": False},
            "reason": {"type": "string", "title": "If not, what should be done instead?"},
        }
    )
    schema = {"type": "object", "properties": fields, "required": list(fields)[:1]}
    return ElicitRequestFormParams(message=str(request), requested_schema=schema)


def decision(request: Request, answer: object) -> tuple[DecisionType, str] | None:
    """A form that was dismissed, or came back malformed, decides nothing."""
    if not isinstance(answer, ElicitResult) or answer.action == "cancel":
        return None
    if answer.action == "decline":
        return "reject", ""
    given = answer.content or {}
    if request.kind == "question":
        text = given.get("answer")
        return ("respond", text) if isinstance(text, str) and text.strip() else None
    if given.get("approve") is True:
        return "approve", ""
    return ("reject", str(given.get("reason") or "")) if given.get("approve") is False else None
