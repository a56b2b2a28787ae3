"""The gate as a code job meets it. The stages are the gate's own; only the asking is shared between jobs."""

import json
from contextlib import ExitStack

from pydantic import BaseModel

from codeact.batch.approvals import Cards, Coverage, Draft, changes_offered
from codeact.batch.job_context import Ticket
from codeact.batch.job_workspace import JobBench
from codeact.batch.results import Finish
from codeact.batch.store import Parked
from codeact.gate.cell_state import Passage
from codeact.gate.gate import Gatekeeper
from codeact.gate.inbox import Filed, Inbox
from codeact.gate.requests import Request
from codeact.models.usage_part import Usage
from codeact.store.log import dump, parse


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
