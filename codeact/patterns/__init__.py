"""Workflows whose path is fixed in code, over functions, chat models, agents and sessions."""

from codeact.patterns.chaining import Chained, achain, chain, check
from codeact.patterns.fanning import Branch, Fanned, afan_out, fan_out
from codeact.patterns.routing import Routed, aroute, route
from codeact.patterns.steps import Step, forked, prompt
from codeact.patterns.workflows import Attempt, Evaluation, Refined, arefine, refine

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
