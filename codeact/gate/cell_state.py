"""What the gate knows of the cell that it is checking, and how its caller observes that cell.

The state is stored with each request, so that any process can go on from it.
"""

from pydantic import BaseModel

from codeact.gate.effects import Consent
from codeact.gate.policy import Finding
from codeact.gate.requests import Request
from codeact.gate.tool_journal import ToolApproval
from codeact.runtime.cell import Cell, Output
from codeact.store.states import Action, Outcome


class CellState(BaseModel):
    """`consent` and `permit` are what `request` offers. They take effect only by way of an approval."""

    action: Action
    code: str
    findings: list[Finding] = []
    request: Request | None = None
    #: The state that the request was made in.
    asked_at: str = ""
    consent: Consent = {}
    permit: ToolApproval | None = None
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
        for name, value in CellState(action=self.action, code=code, called=self.called):
            setattr(self, name, value)


class CellObserver:
    """This one does neither; callers override what they need."""

    def running(self, code: str) -> None:
        """The real run begins."""

    def output(self, output: Output) -> None:
        """The real run wrote or showed something."""

    def status(self, text: str) -> None:
        """Something slow begins."""

    def cancelled(self) -> bool:
        return False

    def check(self) -> None:
        """Raise if the work is to stop here."""

    def seconds_left(self) -> float:
        return float("inf")
