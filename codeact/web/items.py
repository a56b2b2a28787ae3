"""A session's events as the page shows them."""

import re
from collections.abc import Iterator
from typing import Any

from codeact.parsing.replies import parse_reply
from codeact.session import events
from codeact.session.events import EVENT, Event
from codeact.store.log import Log, parse
from codeact.store.outcomes import Outcome
from codeact.store.states import State
from codeact.store.store import Store
from codeact.text import one_line, visible
from codeact.web import markup
from codeact.web.views import card

Item = dict[str, Any]

_OPENER = re.compile(r"(?:`{3}|~{3}|<\w+>)[^\n]{0,40}\s{0,40}\Z")


def stored(store: Store, log: Log, after: int) -> Iterator[tuple[int, Item]]:
    """The history past the position `after`, each item with its own position."""
    for position, kind, body in log.since(("event", "outcome"), after):
        if kind == "event":
            yield position, item(store, EVENT.validate_json(body))
        else:
            yield position, _outcome(log, parse(Outcome, body))


def item(store: Store, event: Event) -> Item:
    shown: Item = {"type": event.type}
    match event:
        case events.ReplyEvent(text=text):
            return shown | {"html": markup.markdown(_prose(text))}
        case events.CodeEvent(code=code):
            return shown | {"lines": markup.highlighted(code)}
        case events.OutputEvent(output=output):
            return shown | {"output": markup.output(output)}
        case events.NoteEvent(text=text):
            return shown | {"text": visible(text)}
        case events.RequestEvent(request=request):
            return shown | {"card": card(store, request).model_dump(mode="json")}
        case events.ResultEvent(result=result):
            ending = result.model_dump(
                mode="json", include={"status", "answer", "stop_reason", "ungrounded", "usage"}
            )
            return shown | ending | {"html": markup.markdown(result.answer or "")}
        case _:
            return event.model_dump(mode="json")


def _outcome(log: Log, outcome: Outcome) -> Item:
    """A cell counts if the chain of `previous` from the session's `last_cell` reaches it; otherwise it was undone."""
    lines = markup.highlighted(outcome.code)
    if not (cell := outcome.cell):
        return {"type": "unrun", "lines": lines}
    return {
        "type": "cell",
        "key": outcome.key,
        "previous": log.load(outcome.before, State).step,
        "lines": lines,
        "outputs": [markup.output(output) for output in cell.outputs],
        "changes": [{"path": one_line(change.path), "kind": change.kind} for change in cell.changes],
        "error": one_line(str(cell.error)[:500]) if cell.error else None,
        **cell.model_dump(include={"status", "seconds", "truncated"}),
    }


def _prose(text: str) -> str:
    """A reply up to its code, which is shown as the cell that it becomes."""
    cells = parse_reply(text).cells
    if not cells:
        return text
    whole = text.find(cells[0] + "\n```")
    start = whole if whole >= 0 else max(text.rfind(cells[0]), 0)
    return _OPENER.sub("", text[:start]).rstrip("`~")
