"""The gate's stages. Each does its work on the passage and names the stage that follows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from langgraph.graph import END

from codeact.errors import SandboxError
from codeact.gate.analysis import Analyser
from codeact.gate.cell_state import Passage, Watcher
from codeact.gate.critic import Critic, criticise
from codeact.gate.effects import Effects
from codeact.gate.inbox import Inbox
from codeact.gate.interrupts import await_decision
from codeact.gate.policy import Finding, Policy
from codeact.gate.rehearsal import rehearse, trial_of
from codeact.gate.requests import Decision, Request
from codeact.gate.tool_journal import ASK_USER, Journal, Permit, guarded_tools, only_asks
from codeact.runtime.cell import Cell, CellError
from codeact.runtime.execution import KERNEL_REPLACED
from codeact.runtime.manifest import files_of
from codeact.runtime.snapshot import Snapshot
from codeact.store import audit
from codeact.store.audit import AuditEntry, code_hash
from codeact.store.log import parse
from codeact.store.states import Outcome
from codeact.text import listed
from codeact.workspace.workspace import Workbench

_RESTORED = "Variables and files were restored to how they were before this cell."
_MAX_LISTED = 100


@dataclass
class Gatekeeper:
    """One session's side of the gate. `on_policy` is told when a person allows more for the session."""

    bench: Workbench
    policy: Policy
    critic: Critic | None = None
    watcher: Watcher = field(default_factory=Watcher)
    on_policy: Callable[[Policy], object] = lambda policy: None
    _analyser: Analyser | None = None
    _analysed_step: str | None = None

    @property
    def inbox(self) -> Inbox:
        return Inbox(self.bench.log.database)

    def recall(self, passage: Passage) -> str:
        passage.outcome = self.bench.log.get(passage.action.key, Outcome)
        if passage.outcome:
            return END
        filed = self.inbox.open_in(self.bench.log.session)
        if not filed or filed.key != passage.action.key:
            return "assess"
        for name, value in parse(Passage, filed.context):
            setattr(passage, name, value)
        passage.request = filed.request
        return "ask"

    def assess(self, passage: Passage) -> str:
        earlier = self.bench.log.get(self._rejection_key(passage), Decision)
        if earlier and not self._edited(passage):
            return self._refusal(passage, f"The user has already rejected this code. {earlier.text}")
        listing = self.bench.listing
        inputs = {*listing.inputs, *passage.action.protects}
        directory = self.bench.state.namespace.directory.removeprefix("/workspace").removeprefix("/")
        assessment = self._analysis().assess(
            passage.code, inputs, files_of(listing.files).keys() - inputs, directory
        )
        passage.findings = list(assessment.findings)
        unsettled = [finding for finding in passage.findings if not self.policy.allows(finding.kind)]
        if not unsettled and (
            self.policy.ask != "always" or not assessment.parses or only_asks(passage.code)
        ):
            return "run"
        passage.request = self._request(passage, "code")
        return self._ruled_out(passage, unsettled) or "rehearse"

    def rehearse(self, passage: Passage) -> str:
        if not self.policy.rehearse:
            return "criticise"
        self.watcher.status("Rehearsing the cell in a throwaway copy")
        trial, files, call = rehearse(self.bench, passage.code, self._timeout(), self.watcher.cancelled)
        self.watcher.check()
        effects = Effects(self.bench, passage.action, files)
        passage.consent = effects.consent()
        if call and call.name in guarded_tools(self.bench.equipment.tools, self.policy):
            passage.permit = Permit(call=call)
        known = {finding.kind for finding in passage.findings}
        found = [finding for finding in effects.guarded.values() if finding.kind not in known]
        passage.request = self._request(passage, "tool" if passage.permit else "code", found).model_copy(
            update={"effects": effects.described(), "trial": trial}
        )
        return (
            self._ruled_out(passage, passage.request.findings + self._tool_findings(passage)) or "criticise"
        )

    def criticise(self, passage: Passage) -> str:
        assert passage.request is not None
        if not self.critic or not passage.request.findings:
            return "request"
        self.watcher.status("Asking the critic")
        review = criticise(self.critic, passage.request)
        passage.request = passage.request.model_copy(update={"review": review})
        if review.verdict == "revise" and passage.action.revisable and not self._edited(passage):
            return self._refusal(
                passage, f"A reviewer asks for a better version: {review.reason}", "sent_back"
            )
        return "request"

    def request(self, passage: Passage) -> str:
        assert passage.request is not None
        passage.asked_at = self.bench.head
        self.inbox.file(passage.request, passage.action.key, passage.model_copy(update={"request": None}))
        return "ask"

    def ask(self, passage: Passage) -> str:
        request = passage.request
        assert request is not None
        decision = await_decision(self.inbox, request)
        if decision.type == "reject":
            if request.kind != "question":
                self.bench.log.append(self._rejection_key(passage), "rejection", decision)
            what = "would not answer" if request.kind == "question" else "rejected this code"
            return self._refusal(passage, f"The user {what}. {decision.text}", by=decision.by)
        if decision.type == "edit" or passage.asked_at != self.bench.head or request.code != passage.code:
            passage.start_over(decision.text if decision.type == "edit" else passage.code)
            return "assess"
        if request.kind == "question" and passage.permit:
            passage.permit = passage.permit.model_copy(update={"reply": decision.text})
            return "run"
        if decision.type != "approve":
            return self._refusal(
                passage, f"The user replied instead: {decision.text}", "answered", decision.by
            )
        # The session may have been opened with another policy since it asked.
        if denied := self.policy.denied(request.findings):
            return self._forbidden(passage, denied)
        passage.decided_by = decision.by
        if decision.remember:
            self.policy = self.policy.allowing(f.kind for f in request.findings if f.kind != "tool")
            self.on_policy(self.policy)
        return "commit" if passage.after else "run"

    def run(self, passage: Passage) -> str:
        bench, key = self.bench, passage.action.key
        journal = Journal(
            bench.log, bench.blobs, bench.equipment.tools, self.policy, key, passage.code, passage.permit
        )
        box = bench.runner()
        self.watcher.check()
        self.watcher.running(passage.code)
        cell = box.run(
            passage.code,
            self._timeout(),
            self.watcher.output,
            on_call=journal.answer,
            cancelled=self.watcher.cancelled,
        )
        passage.called = list(dict.fromkeys([*passage.called, *journal.made]))[:_MAX_LISTED]
        if journal.diverged:
            bench.roll_back()
            return self._refusal(passage, journal.diverged)
        if journal.wanted:
            return self._ask_about_call(passage, journal.wanted)
        try:
            snapshot = None if cell.restarted else box.snapshot()
        except SandboxError as error:
            cell, snapshot = _crashed(cell, str(error)), None
        if snapshot is None:
            passage.after = bench.log.keep(bench.state.model_copy(update={"step": key}))
            passage.cell, passage.notes = _restored(cell), [_RESTORED]
        else:
            passage.notes = [*snapshot.notes, *self._unsaved(snapshot)]
            passage.cell, passage.after = cell, bench.keep(snapshot, key)
        return "check"

    def check(self, passage: Passage) -> str:
        """The effect check. It trusts neither the analysis nor the rehearsal, only the files."""
        assert passage.cell is not None
        effects = Effects(self.bench, passage.action, self.bench.listing_at(passage.after).files)
        passage.cell = passage.cell.model_copy(update={"changes": effects.changes})
        if not (beyond := effects.beyond(passage.consent, self.policy)):
            return "commit"
        self.bench.roll_back()
        passage.permit = None
        passage.request = self._request(passage, "code", beyond).model_copy(
            update={"effects": effects.described(), "trial": trial_of(passage.cell, "held")}
        )
        return self._ruled_out(passage, beyond) or "criticise"

    def commit(self, passage: Passage) -> str:
        assert passage.cell is not None
        bench, analyser = self.bench, self._analysis()
        outcome = self._outcome(passage, "committed").model_copy(
            update={"cell": passage.cell, "after": passage.after, "notes": passage.notes}
        )
        with bench.moving_to(passage.after):
            self._record(passage, outcome)
        analyser.learn(passage.code)
        self._analysed_step = outcome.key
        if passage.cell.restarted:
            bench.roll_back()
        return END

    def refuse(self, passage: Passage) -> str:
        assert passage.outcome is not None
        with self.bench.log.database.transaction():
            self._record(passage, passage.outcome)
        return END

    def _ask_about_call(self, passage: Passage, wanted: Permit) -> str:
        self.bench.roll_back()
        passage.permit = wanted
        if self.bench.equipment.tools[wanted.call.name] is ASK_USER:
            question = {"question": wanted.call.arguments["question"], "call": None, "findings": []}
            passage.request = self._request(passage, "question").model_copy(update=question)
            nobody = self.policy.ask == "never"
            return self._refusal(passage, "Nobody is there to answer questions.") if nobody else "request"
        findings = self._tool_findings(passage)
        said = any(finding.kind == "tool" for finding in passage.findings)
        passage.request = self._request(passage, "tool", [] if said else findings)
        return self._ruled_out(passage, findings) or "request"

    def _tool_findings(self, passage: Passage) -> list[Finding]:
        permit = passage.permit
        return [Finding(kind="tool", line=0, message=f"calls the tool {permit.call.name}")] if permit else []

    def _request(
        self, passage: Passage, kind: Literal["code", "tool", "question"], more: list[Finding] | None = None
    ) -> Request:
        return Request(
            kind=kind,
            session_id=self.bench.log.session,
            task=passage.action.task,
            code=passage.code,
            findings=passage.findings + (more or [])[:_MAX_LISTED],
            remarks=_already_called(passage),
            call=passage.permit.call if passage.permit else None,
        )

    def _ruled_out(self, passage: Passage, findings: list[Finding]) -> str | None:
        """Refuse what the policy denies, and all that would have asked where nobody is to be asked."""
        refused = findings if self.policy.ask == "never" else self.policy.denied(findings)
        return self._forbidden(passage, refused) if refused else None

    def _forbidden(self, passage: Passage, findings: list[Finding]) -> str:
        reasons = listed([finding.message for finding in findings], 3)
        return self._refusal(passage, f"The policy does not allow this ({reasons}).", by="policy")

    def _refusal(
        self,
        passage: Passage,
        message: str,
        status: Literal["refused", "answered", "sent_back"] = "refused",
        by: str | None = None,
    ) -> str:
        message = " ".join([message.strip(), *_already_called(passage)])
        passage.outcome = self._outcome(passage, status).model_copy(update={"message": message})
        passage.decided_by = by
        return "refuse"

    def _outcome(
        self, passage: Passage, status: Literal["committed", "refused", "answered", "sent_back"]
    ) -> Outcome:
        key, edited = passage.action.key, self._edited(passage)
        return Outcome(key=key, status=status, code=passage.code, edited=edited, before=self.bench.head)

    def _record(self, passage: Passage, outcome: Outcome) -> None:
        log, request = self.bench.log, passage.request
        passage.outcome = outcome
        log.append(outcome.key, "outcome", outcome)
        self.inbox.close(log.session)
        entry = AuditEntry(
            event="refused" if outcome.status == "answered" else outcome.status,
            code_hash=code_hash(outcome.code),
            request=request.id if request and passage.asked_at else None,
            findings=[f"{f.kind}: {f.message}" for f in (request.findings if request else passage.findings)],
            verdict=str(request.review) if request and request.review else None,
            by=passage.decided_by or ("policy" if passage.findings and outcome.cell else None),
            effects=outcome.cell.changes if outcome.cell else [],
            detail=outcome.cell.status if outcome.cell else outcome.message[:1000],
        )
        audit.record(log.database, log.session, entry)

    def _unsaved(self, snapshot: Snapshot) -> list[str]:
        earlier = self.bench.state.namespace.skipped
        new = [f"{name} ({why})" for name, why in snapshot.namespace.skipped.items() if name not in earlier]
        return (
            [f"These variables cannot be saved, so an undo or a restart loses them: {listed(new)}."]
            if new
            else []
        )

    def _analysis(self) -> Analyser:
        """An analyser that knows the cells that count: built anew after an undo, and in a new process."""
        if self._analyser is None or self._analysed_step != self.bench.state.step:
            self._analyser = Analyser(guarded_tools(self.bench.equipment.tools, self.policy))
            for code in reversed([step.code for step in self.bench.steps()]):
                self._analyser.learn(code)
            self._analysed_step = self.bench.state.step
        return self._analyser

    def _timeout(self) -> float:
        return max(min(self.bench.equipment.limits.timeout, self.watcher.seconds_left()), 0.01)

    def _edited(self, passage: Passage) -> bool:
        return passage.code != passage.action.code

    def _rejection_key(self, passage: Passage) -> str:
        """A rejection holds for its task. The user may want the same code later."""
        return f"{passage.action.task_key}/rejected/{code_hash(passage.code.strip())}"


def _already_called(passage: Passage) -> list[str]:
    calls = listed(passage.called, 5)
    return [f"These calls of host tools were already made, and stay made: {calls}."] if calls else []


def _crashed(cell: Cell, message: str) -> Cell:
    error = CellError(name="Crashed", message=message)
    return cell.model_copy(update={"status": "crashed", "error": error, "restarted": True})


def _restored(cell: Cell) -> Cell:
    """The sandbox's word that the variables are gone does not hold in a session."""
    assert cell.error is not None
    message = cell.error.message.removesuffix(KERNEL_REPLACED).strip()
    return cell.model_copy(update={"error": cell.error.model_copy(update={"message": message})})
