"""Workflows whose order of steps is fixed in code. A step is a function, a chat model, an agent or a session."""

from codeact.patterns.steps import Step, forked, prompt
from codeact.patterns.workflows import (
    Attempt,
    Branch,
    Chained,
    Evaluation,
    Fanned,
    Refined,
    Routed,
    achain,
    afan_out,
    arefine,
    aroute,
    chain,
    check,
    fan_out,
    refine,
    route,
)

__all__ = [
    "Attempt",
    "Branch",
    "Chained",
    "Evaluation",
    "Fanned",
    "Refined",
    "Routed",
    "Step",
    "achain",
    "afan_out",
    "arefine",
    "aroute",
    "chain",
    "check",
    "fan_out",
    "forked",
    "prompt",
    "refine",
    "route",
]
