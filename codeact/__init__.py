"""A model answers by writing Python, which runs in a locked-down container, with approvals and undo.

Names are imported on first use, so that a program that needs only `Sandbox` never loads LangGraph.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from codeact.agents.agent import Agent
    from codeact.agents.budget import Budget
    from codeact.agents.events import Event
    from codeact.agents.replies import Reply, parse_reply
    from codeact.agents.results import Result
    from codeact.agents.session import Session
    from codeact.agents.usage import Usage
    from codeact.batch.jobs import Job
    from codeact.batch.results import JobResult, to_frame
    from codeact.batch.running import forget_batch, iter_batch, run_batch
    from codeact.container.cell import Cell, CellError, Change
    from codeact.container.limits import Limits
    from codeact.container.pool import Pool
    from codeact.container.sandbox import Sandbox
    from codeact.container.snapshot import Snapshot
    from codeact.errors import (
        CodeActError,
        DockerError,
        FileError,
        ImageError,
        ModelError,
        RequestError,
        SandboxError,
        SessionError,
        StoreError,
        UnfinishedError,
        UsageError,
    )
    from codeact.guard.analysis import assess
    from codeact.guard.findings import Assessment, Finding
    from codeact.guard.policy import Policy
    from codeact.guard.requests import Effect, Request, Review

_EXPORTS = {
    "agents.agent": "Agent",
    "agents.budget": "Budget",
    "agents.events": "Event",
    "agents.results": "Result",
    "agents.session": "Session",
    "agents.replies": "Reply parse_reply",
    "agents.usage": "Usage",
    "batch.jobs": "Job",
    "batch.results": "JobResult to_frame",
    "batch.running": "forget_batch iter_batch run_batch",
    "container.cell": "Cell CellError Change",
    "container.limits": "Limits",
    "container.pool": "Pool",
    "container.sandbox": "Sandbox",
    "container.snapshot": "Snapshot",
    "errors": "CodeActError DockerError FileError ImageError ModelError RequestError SandboxError "
    "SessionError StoreError UnfinishedError UsageError",
    "guard.analysis": "assess",
    "guard.findings": "Assessment Finding",
    "guard.policy": "Policy",
    "guard.requests": "Effect Request Review",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'codeact' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"codeact.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
