"""A request for a person's approval, its card, and their decision.

Nothing that a cell wrote can pass for a line of the card's own.
"""

import secrets
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import Field, JsonValue

from codeact import display
from codeact.gate.policy import Finding
from codeact.language import translate
from codeact.messages import Message, Text
from codeact.runtime.cell import CellError, Change, Status
from codeact.settings import current_user
from codeact.store.audit import now
from codeact.text import code_lines, listed, one_line, visible
from codeact.values import Value

DecisionType = Literal["approve", "edit", "reject", "respond"]

Role = Literal["title", "heading", "text", "warning", "code", "flagged", "quoted"]

# Changes that need consent are all listed, however many; others up to this number.
_MAX_OTHER_EFFECTS = 20
_TITLES = {
    "code": Message("Run this code?"),
    "tool": Message("Call this tool?"),
    "plan": Message("Follow this plan?"),
    "question": Message("A question for you"),
}


class Effect(Change):
    """A change to a file, as a request shows it.

    `guarded` marks one that needs consent: to an input, or a script bound for the user's folder.
    """

    diff: Text = ""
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
    """What the cell did in a run that is not committed.

    Approving commits a `held` run. A `rehearsal` was `stopped` at a host tool and taken back, and runs again.
    """

    kind: Literal["rehearsal", "held"]
    status: Status | None = None
    output: str = ""
    error: CellError | None = None
    stopped: Text | None = None


class Review(Value):
    """The critic's opinion. It informs the person, and clears nothing."""

    verdict: Literal["safe", "unsafe", "revise", "unavailable"]
    reason: Text

    def __str__(self) -> str:
        return f"{self.verdict}: {self.reason}"

    def shown_reason(self) -> str:
        """Internal. The reason for a reader. Only where there is no verdict is it in our own words."""
        return translate(self.reason) if self.verdict == "unavailable" else self.reason


class Request(Value):
    """A cell, tool call, plan or question that waits for a person.

    `str()` gives the card. `remarks` are further lines for it.
    """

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
    remarks: list[Text] = []
    #: Those who may not approve it, where the policy asks for another approver.
    authors: list[str] = []

    @property
    def answers(self) -> tuple[DecisionType, ...]:
        """The answers that it takes."""
        return ("respond", "reject") if self.kind == "question" else ("approve", "edit", "reject", "respond")

    def shown_remarks(self) -> list[str]:
        """Internal. The remarks in the reader's language, with who may not approve."""
        rule = (
            [Message("Someone other than {authors} must approve this.", authors=listed(self.authors))]
            if self.authors
            else []
        )
        return [one_line(translate(remark)) for remark in [*self.remarks, *rule]]

    def card_lines(self) -> Iterator[tuple[Role, str]]:
        """Internal. Each line of the card with its role, for front ends that add colour."""
        return _lines(self)

    def __str__(self) -> str:
        return "\n".join(text for _, text in self.card_lines())

    def _repr_html_(self) -> str:
        ways = ", ".join(
            f"{answer}({self.id!r}{'' if answer in ('approve', 'reject') else ', ...'})"
            for answer in self.answers
        )
        return display.card(self.card_lines(), translate(Message("Answer with {ways}", ways=ways)))


class Decision(Value):
    """A person's answer to a request.

    `text` is the edited code, the reason or the reply. `remember` allows the kinds found, for the session.
    """

    type: DecisionType
    text: Text = ""
    remember: bool = False
    by: str = Field(default_factory=current_user)
    at: datetime = Field(default_factory=now)


def title(request: Request) -> str:
    held = request.trial and request.trial.kind == "held"
    return Message("Keep these changes?") if held else _TITLES[request.kind]


def _lines(request: Request) -> Iterator[tuple[Role, str]]:
    origin = translate(
        Message("batch {batch}", batch=one_line(request.batch))
        if request.batch
        else Message("session {session_id}", session_id=request.session_id)
    )
    yield "title", f"{translate(title(request))}  [{translate(f'request {request.id}')}, {origin}]"
    if request.task:
        yield "text", f"{translate('Task:')} {one_line(' '.join(request.task.split())[:300])}"
    yield from (("text", remark) for remark in request.shown_remarks())
    if request.kind == "question":
        yield from _quoted(request.question or "")
        return
    yield "heading", translate(Message("Plan:") if request.kind == "plan" else Message("Code:"))
    flagged = {finding.line for finding in request.findings}
    for number, line in enumerate(code_lines(request.code), 1):
        yield (
            ("flagged", f"! {number:3} | {line}") if number in flagged else ("code", f"  {number:3} | {line}")
        )
    if request.findings:
        yield "heading", translate(Message("Findings:"))
    for finding in request.findings:
        where = f"{translate(f'line {finding.line}')}, " if finding.line else ""
        yield "warning", f"  {where}{translate(finding.kind)}: {one_line(translate(finding.message))}"
    if request.call:
        yield "heading", translate(Message("It calls, on this computer:"))
        yield "warning", f"  {one_line(str(request.call))}"
    if request.kind == "code" or request.trial:
        yield "heading", translate(describe_trial(request.trial))
    yield from _effects(request)
    if review := request.review:
        yield (
            "heading",
            f"{translate('Critic:')} {translate(review.verdict)}: {one_line(review.shown_reason())}",
        )


def describe_trial(trial: Trial | None) -> str:
    if trial is None:
        return Message("It has not run. If it changes your files, you will be asked again, with the changes.")
    if trial.kind == "held":
        return Message("It ran on copies. All that it did is held back, and approving keeps exactly this:")
    if trial.status is None:
        return Message("It could not be tried: {stopped}", stopped=one_line(trial.stopped or ""))
    if where := one_line(trial.stopped or ""):
        return Message(
            "It was tried on copies, and stopped early {where}. Approving runs it from the start:",
            where=where,
        )
    return Message("It was tried on copies. Approving runs it from the start:")


def _effects(request: Request) -> Iterator[tuple[Role, str]]:
    guarded = [effect for effect in request.effects if effect.guarded]
    others = [effect for effect in request.effects if not effect.guarded]
    for effect in guarded + others[:_MAX_OTHER_EFFECTS]:
        yield "warning" if effect.guarded else "text", f"  {translate(effect.kind)} {one_line(effect.path)}"
        yield from _quoted(translate(effect.diff))
    if len(others) > _MAX_OTHER_EFFECTS:
        yield (
            "text",
            translate(
                Message(
                    "  and {count} more of the session's own files", count=len(others) - _MAX_OTHER_EFFECTS
                )
            ),
        )
    if (trial := request.trial) and trial.status:
        if not request.effects:
            yield (
                "text",
                translate(
                    Message("  no file changed up to there")
                    if trial.stopped
                    else Message("  no file changed")
                ),
            )
        if trial.output:
            yield "text", translate("  output:")
            yield from _quoted(trial.output)
        if trial.error:
            yield "warning", f"  {translate('error:')} {one_line(str(trial.error)[:500])}"


def _quoted(text: str) -> Iterator[tuple[Role, str]]:
    if text:
        yield from (("quoted", f"    | {line}") for line in visible(text.rstrip("\n")).split("\n"))
