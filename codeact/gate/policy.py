"""The findings that a cell can raise, and the `Policy` that says which to allow, deny or ask about."""

from collections.abc import Iterable
from typing import Literal

from pydantic import computed_field, field_validator

from codeact.messages import Text
from codeact.values import Options, Value

FindingKind = Literal["delete", "overwrite", "process", "network", "install", "opaque", "tool"]


class Finding(Value):
    """One thing that a cell would do, and that a person should know of first."""

    kind: FindingKind
    line: int
    message: Text


class Assessment(Value):
    """The findings of one cell, in the order of its lines. One that does not parse can do nothing."""

    findings: tuple[Finding, ...] = ()
    parses: bool = True

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flagged(self) -> bool:
        """Whether there is any finding."""
        return bool(self.findings)


class Policy(Options):
    """Says which findings are allowed, denied or asked about.

    `ask="never"` rejects whatever would have asked. `deny` wins over `allow`.
    Only allowing `overwrite` or `delete` lets inputs change unasked, and `allow` never covers `ask_tools`.
    With `rehearse=False`, a flagged cell is asked about before it runs, and not after.
    With `other_approver`, whoever gave a session its tasks, or edited the code, may not approve it.
    """

    ask: Literal["risky", "always", "never"] = "risky"
    allow: tuple[FindingKind, ...] = ()
    deny: tuple[FindingKind, ...] = ()
    ask_tools: tuple[str, ...] = ()
    rehearse: bool = True
    other_approver: bool = False

    @field_validator("allow", "deny", "ask_tools", mode="before")
    @classmethod
    def _names(cls, given: object) -> object:
        """One name, or a tool itself, may stand for a list of names."""
        items = [given] if isinstance(given, str) or callable(given) else given
        if not isinstance(items, Iterable):
            return given
        return [getattr(item, "name", None) or getattr(item, "__name__", item) for item in items]

    def denied(self, findings: Iterable[Finding]) -> list[Finding]:
        """Those of the findings that it forbids."""
        return [finding for finding in findings if finding.kind in self.deny]

    def allows(self, kind: FindingKind) -> bool:
        return kind in self.allow and kind not in self.deny

    def allowing(self, kinds: Iterable[FindingKind]) -> "Policy":
        """A copy that allows these kinds too."""
        return self.model_copy(update={"allow": tuple(dict.fromkeys((*self.allow, *kinds)))})
