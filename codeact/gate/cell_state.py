"""All that the gate knows of the cell that is passing. It is stored with each request, to go on from."""

from pydantic import BaseModel

from codeact.gate.effects import Consent
from codeact.gate.findings import Finding
from codeact.gate.requests import Request
from codeact.gate.tool_journal import Permit
from codeact.runtime.cell import Cell
from codeact.store.outcomes import Action, Outcome


class Passage(BaseModel):
    """`consent` and `permit` are what `request` offers. They take effect only by way of an approval."""

    action: Action
    code: str
    findings: list[Finding] = []
    request: Request | None = None
    #: The state that the request was made in.
    asked_at: str = ""
    consent: Consent = {}
    permit: Permit | None = None
    #: The calls of host tools that were made. No rollback takes those back.
    called: list[str] = []
    #: Who approved or refused.
    decided_by: str | None = None
    #: The real run, and the key of the state that it left, until that is committed or dropped.
    cell: Cell | None = None
    after: str = ""
    notes: list[str] = []
    outcome: Outcome | None = None

    def start_over(self, code: str) -> None:
        """Nothing that was learnt or approved carries over to other code, or to another state."""
        for name, value in Passage(action=self.action, code=code, called=self.called):
            setattr(self, name, value)
