"""Examines loaded tables in the sandbox, so that a recipe can record and compare what their columns hold."""

from codeact.analyst.recipes.fitting import Measured
from codeact.analyst.tables.loading import validated
from codeact.errors import SandboxError
from codeact.messages import Message
from codeact.workspace.workspace import Workspace

_SECONDS = 60


def measure(workspace: Workspace, names: list[str], code: str) -> dict[str, dict[str, Measured]]:
    """What each column of the DataFrames with these names holds. `code` is the recipe's code."""
    raw = workspace.sandbox().inspect("measure", _SECONDS, names=names, code=code)
    found = validated(dict[str, dict[str, Measured]], raw, {})
    if raw is None or (raw and not found):
        raise SandboxError(Message("The sandbox could not examine the tables. Raise its memory."))
    return found
