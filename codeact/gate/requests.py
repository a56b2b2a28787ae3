"""A question for a person, and their answer."""

import getpass
import secrets
from datetime import datetime
from typing import Any, Literal

from pydantic import Field, JsonValue

from codeact.display import request_html
from codeact.gate.findings import Finding
from codeact.runtime.cell import CellError, Change, Status
from codeact.store.audit import now
from codeact.values import Value

Answering = Literal["approve", "edit", "reject", "respond"]


class Effect(Change):
    """`guarded` marks a change that needs consent: to an input, or a script bound for the user's folder."""

    diff: str = ""
    guarded: bool = False


def _spelled(call: dict[str, Any]) -> str:
    return f"{call['name']}({', '.join(f'{name}={value!r}' for name, value in call['arguments'].items())})"


class Call(Value):
    """A host tool and its arguments. `text` is exact also where JSON is not, as with infinity."""

    name: str
    arguments: dict[str, JsonValue]
    text: str = Field(default_factory=_spelled)

    def __str__(self) -> str:
        return self.text


class Trial(Value):
    """How the cell fared where it did not count: in a rehearsal, or in a real run that is being held back.

    `stopped` says where it ended early. `status` is `None` if the rehearsal could not run.
    """

    kind: Literal["rehearsal", "held"]
    status: Status | None = None
    output: str = ""
    error: CellError | None = None
    stopped: str | None = None


class Review(Value):
    """The critic's opinion. It informs the person, and clears nothing."""

    verdict: Literal["safe", "unsafe", "revise", "unavailable"]
    reason: str

    def __str__(self) -> str:
        return f"{self.verdict}: {self.reason}"


class Request(Value):
    """Something that waits for a person. `str()` gives the card. `remarks` are further lines for it."""

    id: str = Field(default_factory=lambda: secrets.token_hex(5))
    kind: Literal["code", "tool", "plan", "question"]
    session_id: str
    #: The batch that it comes from, if any. Answer it, and run that batch again to go on.
    batch: str | None = None
    task: str = ""
    created: datetime = Field(default_factory=now)
    code: str = ""
    findings: list[Finding] = []
    effects: list[Effect] = []
    trial: Trial | None = None
    review: Review | None = None
    call: Call | None = None
    question: str | None = None
    remarks: list[str] = []

    @property
    def answers(self) -> tuple[Answering, ...]:
        """The answers that it takes."""
        return ("respond", "reject") if self.kind == "question" else ("approve", "edit", "reject", "respond")

    def __str__(self) -> str:
        from codeact.gate.cards import card

        return card(self)

    def _repr_html_(self) -> str:
        from codeact.gate.cards import lines

        return request_html(self, lines(self))


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


class Decision(Value):
    """`text` is the edited code, the reason or the reply. `remember` allows the kinds found, for the session."""

    type: Answering
    text: str = ""
    remember: bool = False
    by: str = Field(default_factory=current_user)
    at: datetime = Field(default_factory=now)
