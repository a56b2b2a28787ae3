"""The gate's stages. Each does its work on the cell's state and names the stage that follows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from langgraph.graph import END

from codeact.errors import SandboxError
from codeact.gate.analysis import Analyser
from codeact.gate.cell_state import CellObserver, CellState
from codeact.gate.critic import Critic, criticise
from codeact.gate.effects import Effects
from codeact.gate.inbox import Inbox
from codeact.gate.interrupts import await_decision
from codeact.gate.policy import Finding, Policy
from codeact.gate.rehearsal import rehearse, trial_of
from codeact.gate.requests import Decision, Request
from codeact.gate.tool_journal import ASK_USER, Journal, ToolApproval, guarded_tools, only_asks
from codeact.runtime.cell import Cell, CellError
from codeact.runtime.execution import KERNEL_REPLACED
from codeact.runtime.manifest import files_of
from codeact.runtime.snapshot import Snapshot
from codeact.store import audit
from codeact.store.audit import AuditEntry, code_hash
from codeact.store.log import parse
from codeact.store.states import Outcome
from codeact.text import listed
from codeact.workspace.workspace import Workspace

_RESTORED = "Variables and files were restored to how they were before this cell."
_MAX_LISTED = 100


@dataclass
class Gate:
    """One session's side of the gate. `on_policy` is told when a person allows more for the session."""

    workspace: Workspace
    policy: Policy
    critic: Critic | None = None
    observer: CellObserver = field(default_factory=CellObserver)
    on_policy: Callable[[Policy], object] = lambda policy: None
    _analyser: Analyser | None = None
    _analysed_step: str | None = None

    @property
    def inbox(self) -> Inbox:
        return Inbox(self.workspace.log.database)

    def recall(self, cell_state: CellState) -> str:
        cell_state.outcome = self.workspace.log.get(cell_state.action.key, Outcome)
        if cell_state.outcome:
            return END
        filed = self.inbox.open_in(self.workspace.log.session)
        if not filed or filed.key != cell_state.action.key:
            return "assess"
        for name, value in parse(CellState, filed.context):
            setattr(cell_state, name, value)
        cell_state.request = filed.request
        return "ask"

    def assess(self, cell_state: CellState) -> str:
        earlier = self.workspace.log.get(self._rejection_key(cell_state), Decision)
        if earlier and not self._edited(cell_state):
            return self._refusal(cell_state, f"The user has already rejected this code. {earlier.text}")
        listing = self.workspace.listing
        inputs = {*listing.inputs, *cell_state.action.protects}
        directory = self.workspace.state.namespace.directory.removeprefix("/workspace").removeprefix("/")
        assessment = self._analysis().assess(
            cell_state.code, inputs, files_of(listing.files).keys() - inputs, directory
        )
        cell_state.findings = list(assessment.findings)
        unsettled = [finding for finding in cell_state.findings if not self.policy.allows(finding.kind)]
        if not unsettled and (
            self.policy.ask != "always" or not assessment.parses or only_asks(cell_state.code)
        ):
            return "run"
        cell_state.request = self._request(cell_state, "code")
        return self._ruled_out(cell_state, unsettled) or "rehearse"

    def rehearse(self, cell_state: CellState) -> str:
        if not self.policy.rehearse:
            return "criticise"
        self.observer.status("Rehearsing the cell in a throwaway copy")
        trial, files, call = rehearse(
            self.workspace, cell_state.code, self._timeout(), self.observer.cancelled
        )
        self.observer.check()
        effects = Effects(self.workspace, cell_state.action, files)
        cell_state.consent = effects.consent()
        if call and call.name in guarded_tools(self.workspace.spec.tools, self.policy):
            cell_state.permit = ToolApproval(call=call)
        known = {finding.kind for finding in cell_state.findings}
        found = [finding for finding in effects.guarded.values() if finding.kind not in known]
        cell_state.request = self._request(
            cell_state, "tool" if cell_state.permit else "code", found
        ).model_copy(update={"effects": effects.described(), "trial": trial})
        return (
            self._ruled_out(cell_state, cell_state.request.findings + self._tool_findings(cell_state))
            or "criticise"
        )

    def criticise(self, cell_state: CellState) -> str:
        assert cell_state.request is not None
        if not self.critic or not cell_state.request.findings:
            return "request"
        self.observer.status("Asking the critic")
        review = criticise(self.critic, cell_state.request)
        cell_state.request = cell_state.request.model_copy(update={"review": review})
        if review.verdict == "revise" and cell_state.action.revisable and not self._edited(cell_state):
            return self._refusal(
                cell_state, f"A reviewer asks for a better version: {review.reason}", "sent_back"
            )
        return "request"

    def request(self, cell_state: CellState) -> str:
        assert cell_state.request is not None
        cell_state.asked_at = self.workspace.head
        self.inbox.file(
            cell_state.request, cell_state.action.key, cell_state.model_copy(update={"request": None})
        )
        return "ask"

    def ask(self, cell_state: CellState) -> str:
        request = cell_state.request
        assert request is not None
        decision = await_decision(self.inbox, request)
        if decision.type == "reject":
            if request.kind != "question":
                self.workspace.log.append(self._rejection_key(cell_state), "rejection", decision)
            what = "would not answer" if request.kind == "question" else "rejected this code"
            return self._refusal(cell_state, f"The user {what}. {decision.text}", by=decision.by)
        if (
            decision.type == "edit"
            or cell_state.asked_at != self.workspace.head
            or request.code != cell_state.code
        ):
            cell_state.start_over(decision.text if decision.type == "edit" else cell_state.code)
            return "assess"
        if request.kind == "question" and cell_state.permit:
            cell_state.permit = cell_state.permit.model_copy(update={"reply": decision.text})
            return "run"
        if decision.type != "approve":
            return self._refusal(
                cell_state, f"The user replied instead: {decision.text}", "answered", decision.by
            )
        # The session may have been opened with another policy since it asked.
        if denied := self.policy.denied(request.findings):
            return self._forbidden(cell_state, denied)
        cell_state.decided_by = decision.by
        if decision.remember:
            self.policy = self.policy.allowing(f.kind for f in request.findings if f.kind != "tool")
            self.on_policy(self.policy)
        return "commit" if cell_state.after else "run"

    def run(self, cell_state: CellState) -> str:
        workspace, key = self.workspace, cell_state.action.key
        journal = Journal(
            workspace.log,
            workspace.blobs,
            workspace.spec.tools,
            self.policy,
            key,
            cell_state.code,
            cell_state.permit,
        )
        box = workspace.runner()
        self.observer.check()
        self.observer.running(cell_state.code)
        cell = box.run(
            cell_state.code,
            self._timeout(),
            self.observer.output,
            on_call=journal.answer,
            cancelled=self.observer.cancelled,
        )
        cell_state.called = list(dict.fromkeys([*cell_state.called, *journal.made]))[:_MAX_LISTED]
        if journal.diverged:
            workspace.roll_back()
            return self._refusal(cell_state, journal.diverged)
        if journal.wanted:
            return self._ask_about_call(cell_state, journal.wanted)
        try:
            snapshot = None if cell.restarted else box.snapshot()
        except SandboxError as error:
            cell, snapshot = _crashed(cell, str(error)), None
        if snapshot is None:
            cell_state.after = workspace.log.keep(workspace.state.model_copy(update={"step": key}))
            cell_state.cell, cell_state.notes = _restored(cell), [_RESTORED]
        else:
            cell_state.notes = [*snapshot.notes, *self._unsaved(snapshot)]
            cell_state.cell, cell_state.after = cell, workspace.keep(snapshot, key)
        return "check"

    def check(self, cell_state: CellState) -> str:
        """The effect check. It trusts neither the analysis nor the rehearsal, only the files."""
        assert cell_state.cell is not None
        effects = Effects(
            self.workspace, cell_state.action, self.workspace.listing_at(cell_state.after).files
        )
        cell_state.cell = cell_state.cell.model_copy(update={"changes": effects.changes})
        if not (beyond := effects.beyond(cell_state.consent, self.policy)):
            return "commit"
        self.workspace.roll_back()
        cell_state.permit = None
        cell_state.request = self._request(cell_state, "code", beyond).model_copy(
            update={"effects": effects.described(), "trial": trial_of(cell_state.cell, "held")}
        )
        return self._ruled_out(cell_state, beyond) or "criticise"

    def commit(self, cell_state: CellState) -> str:
        assert cell_state.cell is not None
        workspace, analyser = self.workspace, self._analysis()
        outcome = self._outcome(cell_state, "committed").model_copy(
            update={"cell": cell_state.cell, "after": cell_state.after, "notes": cell_state.notes}
        )
        with workspace.moving_to(cell_state.after):
            self._record(cell_state, outcome)
        analyser.learn(cell_state.code)
        self._analysed_step = outcome.key
        if cell_state.cell.restarted:
            workspace.roll_back()
        return END

    def refuse(self, cell_state: CellState) -> str:
        assert cell_state.outcome is not None
        with self.workspace.log.database.transaction():
            self._record(cell_state, cell_state.outcome)
        return END

    def _ask_about_call(self, cell_state: CellState, wanted: ToolApproval) -> str:
        self.workspace.roll_back()
        cell_state.permit = wanted
        if self.workspace.spec.tools[wanted.call.name] is ASK_USER:
            question = {"question": wanted.call.arguments["question"], "call": None, "findings": []}
            cell_state.request = self._request(cell_state, "question").model_copy(update=question)
            nobody = self.policy.ask == "never"
            return self._refusal(cell_state, "Nobody is there to answer questions.") if nobody else "request"
        findings = self._tool_findings(cell_state)
        said = any(finding.kind == "tool" for finding in cell_state.findings)
        cell_state.request = self._request(cell_state, "tool", [] if said else findings)
        return self._ruled_out(cell_state, findings) or "request"

    def _tool_findings(self, cell_state: CellState) -> list[Finding]:
        permit = cell_state.permit
        return [Finding(kind="tool", line=0, message=f"calls the tool {permit.call.name}")] if permit else []

    def _request(
        self,
        cell_state: CellState,
        kind: Literal["code", "tool", "question"],
        more: list[Finding] | None = None,
    ) -> Request:
        return Request(
            kind=kind,
            session_id=self.workspace.log.session,
            task=cell_state.action.task,
            code=cell_state.code,
            findings=cell_state.findings + (more or [])[:_MAX_LISTED],
            remarks=_already_called(cell_state),
            call=cell_state.permit.call if cell_state.permit else None,
        )

    def _ruled_out(self, cell_state: CellState, findings: list[Finding]) -> str | None:
        """Refuse what the policy denies, and all that would have asked where nobody is to be asked."""
        refused = findings if self.policy.ask == "never" else self.policy.denied(findings)
        return self._forbidden(cell_state, refused) if refused else None

    def _forbidden(self, cell_state: CellState, findings: list[Finding]) -> str:
        reasons = listed([finding.message for finding in findings], 3)
        return self._refusal(cell_state, f"The policy does not allow this ({reasons}).", by="policy")

    def _refusal(
        self,
        cell_state: CellState,
        message: str,
        status: Literal["refused", "answered", "sent_back"] = "refused",
        by: str | None = None,
    ) -> str:
        message = " ".join([message.strip(), *_already_called(cell_state)])
        cell_state.outcome = self._outcome(cell_state, status).model_copy(update={"message": message})
        cell_state.decided_by = by
        return "refuse"

    def _outcome(
        self, cell_state: CellState, status: Literal["committed", "refused", "answered", "sent_back"]
    ) -> Outcome:
        key, edited = cell_state.action.key, self._edited(cell_state)
        return Outcome(
            key=key, status=status, code=cell_state.code, edited=edited, before=self.workspace.head
        )

    def _record(self, cell_state: CellState, outcome: Outcome) -> None:
        log, request = self.workspace.log, cell_state.request
        cell_state.outcome = outcome
        log.append(outcome.key, "outcome", outcome)
        self.inbox.close(log.session)
        entry = AuditEntry(
            event="refused" if outcome.status == "answered" else outcome.status,
            code_hash=code_hash(outcome.code),
            request=request.id if request and cell_state.asked_at else None,
            findings=[
                f"{f.kind}: {f.message}" for f in (request.findings if request else cell_state.findings)
            ],
            verdict=str(request.review) if request and request.review else None,
            by=cell_state.decided_by or ("policy" if cell_state.findings and outcome.cell else None),
            effects=outcome.cell.changes if outcome.cell else [],
            detail=outcome.cell.status if outcome.cell else outcome.message[:1000],
        )
        audit.record(log.database, log.session, entry)

    def _unsaved(self, snapshot: Snapshot) -> list[str]:
        earlier = self.workspace.state.namespace.skipped
        new = [f"{name} ({why})" for name, why in snapshot.namespace.skipped.items() if name not in earlier]
        return (
            [f"These variables cannot be saved, so an undo or a restart loses them: {listed(new)}."]
            if new
            else []
        )

    def _analysis(self) -> Analyser:
        """An analyser that knows the cells that count: built anew after an undo, and in a new process."""
        if self._analyser is None or self._analysed_step != self.workspace.state.step:
            self._analyser = Analyser(guarded_tools(self.workspace.spec.tools, self.policy))
            for code in reversed([step.code for step in self.workspace.steps()]):
                self._analyser.learn(code)
            self._analysed_step = self.workspace.state.step
        return self._analyser

    def _timeout(self) -> float:
        return max(min(self.workspace.spec.limits.timeout, self.observer.seconds_left()), 0.01)

    def _edited(self, cell_state: CellState) -> bool:
        return cell_state.code != cell_state.action.code

    def _rejection_key(self, cell_state: CellState) -> str:
        """A rejection holds for its task. The user may want the same code later."""
        return f"{cell_state.action.task_key}/rejected/{code_hash(cell_state.code.strip())}"


def _already_called(cell_state: CellState) -> list[str]:
    calls = listed(cell_state.called, 5)
    return [f"These calls of host tools were already made, and stay made: {calls}."] if calls else []


def _crashed(cell: Cell, message: str) -> Cell:
    error = CellError(name="Crashed", message=message)
    return cell.model_copy(update={"status": "crashed", "error": error, "restarted": True})


def _restored(cell: Cell) -> Cell:
    """The sandbox's word that the variables are gone does not hold in a session."""
    assert cell.error is not None
    message = cell.error.message.removesuffix(KERNEL_REPLACED).strip()
    return cell.model_copy(update={"error": cell.error.model_copy(update={"message": message})})
