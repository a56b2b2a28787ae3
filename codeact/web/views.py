"""Requests and events as the page shows them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from codeact.errors import RequestError
from codeact.gate.inbox import Inbox
from codeact.gate.policy import Finding
from codeact.gate.requests import Decision, DecisionType, Effect, Request, Review, Trial
from codeact.parsing.replies import parse_reply
from codeact.store.log import Log, parse
from codeact.store.states import Outcome, State
from codeact.store.store import Store
from codeact.tasks import events
from codeact.tasks.config import SessionConfig
from codeact.tasks.events import EVENT, Event
from codeact.text import one_line, visible
from codeact.values import Value
from codeact.web import markup
from codeact.web.markup import Lines, highlighted, terminal_text

Item = dict[str, Any]

_OPENER = re.compile(r"(?:`{3}|~{3}|<\w+>)[^\n]{0,40}\s{0,40}\Z")


class Card(Value):
    """A `Request` whose text has nothing invisible. Only `code`, which is for editing, is as it was written.

    A `stale` one was never answered, and its session has moved on. `folder` is where its changes would go.
    """

    id: str
    kind: str
    state: Literal["waiting", "settled", "stale"]
    session_id: str
    batch: str | None
    task: str
    created: datetime
    folder: str | None
    code: str
    lines: Lines
    findings: list[Finding]
    effects: list[Effect]
    trial: Trial | None
    review: Review | None
    call: str | None
    question: str | None
    remarks: list[str]
    answers: tuple[DecisionType, ...]
    decision: Decision | None


def card(store: Store, request: Request) -> Card:
    inbox, decision, folder = Inbox(store.database), None, None
    waiting = inbox.is_waiting(request.id)
    # A fork's history keeps the requests of a session that may have been deleted.
    with suppress(RequestError):
        decision = inbox.get(request.id).decision
        setup = store.log(request.session_id).slot("setup", SessionConfig)
        folder = one_line(str(setup.folder)) if setup and setup.folder else None
    review = request.review
    return Card(
        id=request.id,
        kind=request.kind,
        state="settled" if decision else "waiting" if waiting else "stale",
        session_id=request.session_id,
        batch=request.batch and one_line(request.batch),
        task=one_line(" ".join(request.task.split())[:300]),
        created=request.created,
        folder=folder,
        code=request.code,
        lines=highlighted(request.code, python=request.kind != "plan"),
        findings=[f.model_copy(update={"message": one_line(f.message)}) for f in request.findings],
        effects=[
            e.model_copy(update={"path": one_line(e.path), "diff": visible(e.diff)}) for e in request.effects
        ],
        trial=request.trial and _shown(request.trial),
        review=review and review.model_copy(update={"reason": one_line(review.reason)}),
        call=one_line(str(request.call)) if request.call else None,
        question=request.question and visible(request.question),
        remarks=[one_line(remark) for remark in request.remarks],
        answers=request.answers,
        decision=decision,
    )


def _shown(trial: Trial) -> Trial:
    error = trial.error and trial.error.model_copy(
        update={
            "name": one_line(trial.error.name),
            "message": one_line(trial.error.message[:500]),
            "traceback": "",
        }
    )
    stopped = trial.stopped and one_line(trial.stopped)
    return trial.model_copy(
        update={"output": terminal_text(trial.output), "error": error, "stopped": stopped}
    )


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
