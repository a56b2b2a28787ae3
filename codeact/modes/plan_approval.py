"""Put a plan before a person."""

from codeact.gate.interrupts import await_decision
from codeact.gate.requests import Decision, Request
from codeact.modes.context import Work
from codeact.store import audit
from codeact.store.audit import AuditEntry, code_hash


def decision_on(work: Work, name: str, steps: list[str]) -> Decision:
    """Interrupts the graph until there is one. Where nobody may be asked, the plan is rejected."""
    key, log, inbox = work.key(name), work.log, work.keeper.inbox
    if earlier := log.get(key, Decision):
        return earlier
    request = Request(kind="plan", session_id=log.session, task=work.task.text, code="\n".join(steps))
    filed = inbox.open_in(log.session)
    if filed and filed.key == key:
        decision = await_decision(inbox, filed.request)
    elif work.keeper.policy.ask == "never":
        decision = Decision(type="reject", text="The policy lets nobody be asked to approve it.", by="policy")
        entry = AuditEntry(
            event="refused", code_hash=code_hash(request.code), by="policy", detail=decision.text
        )
        audit.record(log.database, log.session, entry)
    else:
        inbox.file(request, key, request)
        decision = await_decision(inbox, request)
    with log.database.transaction(durable=True):
        log.append(key, "decision", decision)
        inbox.close(log.session)
    return decision
