"""Approval in a batch: one card for the jobs that ask the same thing, and the gate that files it.

A card is a draft while jobs join it, and nobody sees it. Once it is filed it never changes, so an answer covers
exactly the jobs that it counts.

The stages are the gate's own; only the asking is shared between jobs.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pydantic import BaseModel

from codeact.batch.job_context import Ticket
from codeact.batch.job_workspace import JobBench
from codeact.batch.results import Finish
from codeact.batch.store import Ledger, Parked
from codeact.gate.cell_state import Passage
from codeact.gate.gate import Gatekeeper
from codeact.gate.inbox import Filed, Inbox
from codeact.gate.requests import Request
from codeact.models.usage import Usage
from codeact.runtime.cell import clip
from codeact.store.log import dump, parse
from codeact.text import listed

MAX_JOBS = 10_000
_QUIET_SECONDS = 30
_MAX_VALUES, _MAX_NAMES = 20, 50
_SHORT, _LONG = 200, 4000
_ABSENT = "(not given)"


class Coverage(BaseModel):
    """What is filed with a card."""

    jobs: int


class Draft:
    """`before_running` is for a card that jobs join without having run."""

    def __init__(self, request: Request, first: Ticket, before_running: bool) -> None:
        self.request, self.before_running, self._first = request, before_running, first.id
        self.count, self.joined_at = 0, time.monotonic()
        self._ids: list[str] = []
        # For each input, some of its values: one more than is shown, to tell whether there are others.
        self._values: dict[str, dict[str, None]] = {}
        self._more_names = False

    def add(self, ticket: Ticket) -> None:
        given: dict[str, Any] = {f"input {name}": value for name, value in ticket.job.inputs.items()}
        if ticket.own.files:
            given["its own files"] = [str(path) for path in ticket.job.files]
        for name in given:
            if name not in self._values and len(self._values) < _MAX_NAMES:
                self._values[name] = {_ABSENT: None} if self.count else {}
            self._more_names |= name not in self._values
        for name, seen in self._values.items():
            if len(seen) <= _MAX_VALUES:
                seen[json.dumps(given[name], ensure_ascii=False) if name in given else _ABSENT] = None
        self._ids += [str(ticket.id)][: _MAX_VALUES - len(self._ids)]
        self.count, self.joined_at = self.count + 1, time.monotonic()

    def remarks(self) -> Iterator[str]:
        rest = f" and {self.count - len(self._ids)} more" if self.count > len(self._ids) else ""
        jobs = "1 job" if self.count == 1 else f"{self.count} jobs with the same code"
        yield f"This covers {jobs}: {listed(self._ids, _MAX_VALUES)}{rest}."
        for name, seen in self._values.items():
            values = list(seen)
            if len(values) == 1:
                yield f"  {name} = {clip(values[0], _LONG)}"
            else:
                others = ", and others that are not shown" if len(values) > _MAX_VALUES else ""
                yield f"  {name} varies: {', '.join(clip(v, _SHORT) for v in values[:_MAX_VALUES])}{others}"
        if self._more_names:
            yield "  There are further inputs, which are not shown."
        if trial := self.request.trial:
            yield f"Job {self._first} {'was rehearsed' if trial.kind == 'rehearsal' else 'is the one shown'}."
        if self.count > 1 and (kinds := changes_offered(self.request)):
            yield f"Approving lets each job {' and '.join(kinds)} its copies of your files, never the originals."


class Cards:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._drafts: dict[str, Draft] = {}
        self._drafting: set[str] = set()
        self._changed = threading.Condition()

    @contextmanager
    def drafting(self, topic: str) -> Iterator[None]:
        """One job at a time, so that the others wait for its rehearsal instead of having their own."""
        with self._changed:
            self._changed.wait_for(lambda: topic not in self._drafting)
            self._drafting.add(topic)
        try:
            yield
        finally:
            with self._changed:
                self._drafting.remove(topic)
                self._changed.notify_all()

    def drafted(self, topic: str) -> Request | None:
        draft = self._drafts.get(topic)
        return draft.request if draft else None

    def join(self, topic: str, fresh: Draft, ticket: Ticket, park: Callable[[str], None]) -> None:
        """Put the job on the topic's card, or on `fresh` if there is none. `park` gets the request's id."""
        with self._changed:
            draft = self._drafts.setdefault(topic, fresh)
            park(draft.request.id)
            draft.add(ticket)

    def file(self, all_assessed: bool, all_ended: bool) -> list[Request]:
        """File the cards that no more jobs can join, and those that have waited long enough for more."""
        filed = []
        with self._changed:
            for topic, draft in list(self._drafts.items()):
                due = draft.count >= MAX_JOBS or time.monotonic() - draft.joined_at > _QUIET_SECONDS
                whole = all_ended or (all_assessed and draft.before_running)
                if (due or whole) and topic not in self._drafting:
                    filed.append(self._file(self._drafts.pop(topic)))
        return filed

    def _file(self, draft: Draft) -> Request:
        ledger, remarks = self._ledger, [*draft.remarks(), *draft.request.remarks]
        request = draft.request.model_copy(update={"session_id": ledger.id, "remarks": remarks})
        ledger.inbox.add(request, "", Coverage(jobs=draft.count))
        return ledger.inbox.get(request.id).request


def changes_offered(request: Request) -> list[Any]:
    """The kinds of change to inputs that the card shows."""
    return sorted({finding.kind for finding in request.findings} & {"delete", "overwrite"})


class JobInbox(Inbox):
    """The one request of one job, which may be on a card with others."""

    def __init__(self, ticket: Ticket, bench: JobBench, cards: Cards) -> None:
        self._ticket, self._bench, self._cards = ticket, bench, cards
        self.usage = Usage()
        self.filed, self.jobs = self._earlier()
        #: Whether the job has joined a card that is yet to be filed.
        self.drafted = False

    def file(self, request: Request, key: str, context: BaseModel) -> None:
        assert isinstance(context, Passage)
        ticket, shared = self._ticket, self._ticket.shared

        def park(card: str) -> None:
            parked = Parked(
                request=card,
                passage=dump(context),
                kept=self._bench.kept,
                terms=shared.terms,
                policy=dump(shared.policy),
                label=json.dumps([ticket.position, ticket.id, ticket.job.inputs]),
                finish=Finish(status="waiting", usage=self.usage),
            )
            ticket.save(parked=parked)

        fresh = Draft(request, ticket, before_running=request.kind == "code" and not context.after)
        self._cards.join(topic(request, context, ticket), fresh, ticket, park)
        self.filed, self.drafted = Filed(request, None, key, ""), True

    def open_in(self, session: str) -> Filed | None:
        return self.filed

    def get(self, request_id: str) -> Filed:
        assert self.filed is not None
        return self.filed

    def close(self, session: str) -> None:
        """The ledger closes a card when the last of its jobs has left."""

    def _earlier(self) -> tuple[Filed | None, int]:
        """The request of an earlier run, and how many jobs it covers, if it still holds."""
        shared, record = self._ticket.shared, self._ticket.record
        if not (parked := record.parked) or not (filed := shared.ledger.filed(parked)):
            return None, 0
        # Under another policy, an open question may not arise at all.
        if parked.terms != shared.terms or (not filed.decision and parked.policy != dump(shared.policy)):
            return None, 0
        self.usage = parked.finish.usage
        return filed._replace(key=record.key, context=parked.passage), parse(Coverage, filed.context).jobs


class JobKeeper(Gatekeeper):
    """`turns` holds the job's turn at a card. Close it when the job leaves the gate."""

    def __init__(self, ticket: Ticket, bench: JobBench, cards: Cards) -> None:
        super().__init__(bench, ticket.shared.policy)
        self._ticket, self._cards, self._inbox = ticket, cards, JobInbox(ticket, bench, cards)
        self._following = False
        self.turns = ExitStack()

    @property
    def inbox(self) -> JobInbox:
        return self._inbox

    def rehearse(self, passage: Passage) -> str:
        assert passage.request is not None
        subject = topic(passage.request, passage, self._ticket)
        self.turns.enter_context(self._cards.drafting(subject))
        self.watcher.check()
        self._following = self._cards.drafted(subject) is not None
        return "criticise" if self._following else super().rehearse(passage)

    def criticise(self, passage: Passage) -> str:
        return "request" if self._following else super().criticise(passage)

    def ask(self, passage: Passage) -> str:
        way = super().ask(passage)
        if way == "run" and self.inbox.jobs > 1 and passage.request:
            # Each job writes other content, and only to copies. So the answer covers the kinds of change shown.
            self.policy = self.policy.allowing(changes_offered(passage.request))
        return way


def topic(request: Request, passage: Passage, ticket: Ticket) -> str:
    """Equal for jobs that one answer can cover."""
    findings = request.findings if passage.after else passage.findings
    # Where the code does not say what it will do, the data does.
    data = ticket.data_mark if any(finding.kind == "opaque" for finding in passage.findings) else None
    call = passage.permit.call.model_dump() if passage.permit else None
    found = sorted({(finding.kind, finding.line) for finding in findings})
    return json.dumps([request.kind, bool(passage.after), passage.code, found, call, passage.called, data])
