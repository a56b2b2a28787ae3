"""What the gate knows of the cell that it is checking. It is stored with each request, so any process can go on."""

from pydantic import BaseModel

from codeact.gate.policy import Finding
from codeact.gate.requests import Call, Request
from codeact.messages import Text
from codeact.runtime.cell import Cell
from codeact.runtime.manifest import Entry
from codeact.store.states import Action
from codeact.values import Value

#: The content that each path may be given, or `None` where it may be deleted.
Consent = dict[str, Entry | None]


class ToolApproval(Value):
    """A person's yes to one call, or their answer to one question. `position` counts the cell's calls."""

    call: Call
    position: int = 0
    reply: str | None = None
    #: The tool's own reason for asking.
    reason: Text = ""


class CellState(BaseModel):
    """All that the gate knows of one cell. It is stored with each request, to go on from."""

    action: Action
    code: str
    findings: list[Finding] = []
    #: Whether it may call host tools, and commit what needs no consent: it is not flagged, or was approved.
    cleared: bool = False
    request: Request | None = None
    #: The state that the request was made in.
    asked_at: str = ""
    #: The changes and the call that the request offers. They take effect only by way of an approval.
    consent: Consent = {}
    permit: ToolApproval | None = None
    #: The calls of host tools that were made. No rollback takes those back.
    called: list[str] = []
    #: Those who edited its code.
    editors: list[str] = []
    #: Who approved or refused.
    decided_by: str | None = None
    #: The run, and the key of the state that it left, until that is committed or dropped.
    cell: Cell | None = None
    after: str = ""
    notes: list[Text] = []

    @property
    def edited(self) -> bool:
        return self.code != self.action.code

    def start_over(self, code: str) -> None:
        """Forget all that was learnt or approved, which holds for neither other code nor another state."""
        for name, value in CellState(action=self.action, code=code, called=self.called, editors=self.editors):
            setattr(self, name, value)
