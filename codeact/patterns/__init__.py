"""Workflows whose path is fixed in code, over functions, chat models, agents and sessions."""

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
