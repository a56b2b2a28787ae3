"""What the analysis of a cell reports."""

from typing import Literal

from pydantic import computed_field

from codeact.values import Value

FindingKind = Literal["delete", "overwrite", "process", "network", "install", "opaque", "tool"]


class Finding(Value):
    """One thing that a cell would do, and that a person should know of first."""

    kind: FindingKind
    line: int
    message: str


class Assessment(Value):
    """The findings of one cell, in the order of its lines. One that does not parse can do nothing."""

    findings: tuple[Finding, ...] = ()
    parses: bool = True

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flagged(self) -> bool:
        """Whether there is any finding."""
        return bool(self.findings)
