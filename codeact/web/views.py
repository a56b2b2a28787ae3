"""A request as the page shows it, with what has become of it."""

from contextlib import suppress
from datetime import datetime
from typing import Literal

from codeact.errors import RequestError
from codeact.gate.findings import Finding
from codeact.gate.inbox import Inbox
from codeact.gate.requests import Answering, Decision, Effect, Request, Review, Trial
from codeact.session.config import Setup
from codeact.store.store import Store
from codeact.text import one_line, visible
from codeact.values import Value
from codeact.web.markup import Lines, highlighted, terminal_text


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
    answers: tuple[Answering, ...]
    decision: Decision | None


def card(store: Store, request: Request) -> Card:
    inbox, decision, folder = Inbox(store.database), None, None
    waiting = inbox.is_waiting(request.id)
    # A fork's history keeps the requests of a session that may have been deleted.
    with suppress(RequestError):
        decision = inbox.get(request.id).decision
        setup = store.log(request.session_id).slot("setup", Setup)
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
