"""One card for the jobs that ask the same thing.

A card is a draft while jobs join it, and nobody sees it. Once it is filed it never changes, so an answer covers
exactly the jobs that it counts.
"""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel

from codeact.batch.job_context import Ticket
from codeact.batch.store import Ledger
from codeact.gate.requests import Request
from codeact.runtime.outputs import clip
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
