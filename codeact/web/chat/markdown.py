"""Results, cards and progress as the Markdown that a chat client shows."""

import re
from collections.abc import Sequence

from codeact import Request
from codeact.language import translate
from codeact.messages import Message
from codeact.modes.tasks import events
from codeact.modes.tasks.results import Result
from codeact.runtime.cell import clip
from codeact.text import fenced, one_line, visible
from codeact.web.links import FileLink

_ACTIVE = re.compile(r"!(?=\[)|<(?=[A-Za-z/!?])")
_PUNCTUATION = re.compile(r"[\\`*_\[\]$]")
_MAX_SHOWN = 1500


def inert(text: str) -> str:
    """The text with a zero-width space in each image and tag, so that no client fetches or runs anything from it.

    A backslash would show in code, and clients disagree on where code ends.
    """
    return _ACTIVE.sub("\\g<0>\u200b", visible(text))


def of_result(result: Result, links: Sequence[FileLink], unlinked: int) -> str:
    """A task that has ended: its answer, what a reader should know of that, and its plots and files."""
    remarks = [result.caution(), result.agreement()]
    if result.confidence != "confirmed":
        remarks += [f"{translate('Another attempt:')} {other.answer}" for other in result.alternatives]
    if result.status == "stopped":
        remarks.append(Message("Stopped: {stop_reason}", stop_reason=result.stop_reason))
    remarks += result.notes
    if unlinked:
        remarks.append(Message("The session's page has {unlinked} more files.", unlinked=unlinked))
    files = (f"{'!' * link.is_picture}[{_label(link.path)}]({link.url})" for link in links)
    return joined(inert(result.answer or ""), *files, *map(aside, filter(None, remarks)))


def of_request(request: Request, inbox: str) -> str:
    """A request's card, and how to answer it."""
    if request.kind == "question":
        return inert(request.question or "")
    return joined(
        card(request),
        f"[{translate('Decide in the inbox')}]({inbox})",
        translate(
            Message("Then send “continue”. Nothing that is typed here approves it; “reject” rejects it.")
        ),
    )


def card(request: Request) -> str:
    """A request's card, as a block of plain text."""
    return fenced(inert(str(request)), "text")


def of_event(event: events.Event) -> str:
    """A step of the work, which a client shows folded as reasoning."""
    match event:
        case events.CodeEvent(code=code):
            return fenced(inert(code), "python") + "\n\n"
        case events.CellEvent(cell=cell) if cell.text.strip():
            return fenced(inert(clip(cell.text.strip(), _MAX_SHOWN)), "text") + "\n\n"
        case events.StatusEvent(text=text, share=None):
            return inert(translate(text)) + "\n\n"
        case events.DraftEvent(answer=answer):
            return inert(answer) + "\n\n"
    return ""


def aside(text: str) -> str:
    """One of our remarks, set apart from the answer."""
    return "> " + inert(translate(text)).replace("\n", "\n> ")


def joined(*paragraphs: str) -> str:
    """Those that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, paragraphs))


def _label(path: str) -> str:
    return _PUNCTUATION.sub(r"\\\g<0>", inert(one_line(path)))
