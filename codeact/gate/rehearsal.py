"""Runs a flagged cell in a throwaway copy of its session, to learn what it would do."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from codeact.errors import CodeActError
from codeact.gate.requests import Call, Trial
from codeact.runtime.cell import Cell, clip, output_text
from codeact.runtime.host_tools import Answer, Arguments, call_tool
from codeact.runtime.manifest import Tree
from codeact.workspace.workspace import Workspace

MAX_SECONDS = 60
_MAX_OUTPUT = 1500
_NO_NETWORK = re.compile(r"Network is unreachable|failure in name resolution|Name or service not known")


class Rehearsal(NamedTuple):
    """`files` are those that it left; `call` is the call of a host tool at which it stopped."""

    trial: Trial
    files: Tree
    call: Call | None = None


def rehearse(workspace: Workspace, code: str, timeout: float, cancelled: Callable[[], bool]) -> Rehearsal:
    calls: list[Call] = []
    tools = workspace.spec.tools

    def stop(name: str, arguments: Arguments) -> Answer | None:
        if name not in tools:
            return call_tool({}, name, arguments, workspace.blobs)
        if not (refusal := tools[name].refusal(arguments)):
            calls.append(Call(name=name, arguments=arguments))
        return refusal

    timeout = min(timeout, MAX_SECONDS)
    try:
        with workspace.temporary_copy() as box:
            cell = box.run(code, timeout, on_call=stop, cancelled=cancelled)
            files = box.snapshot().files
    except CodeActError as error:
        return Rehearsal(Trial(kind="rehearsal", stopped=str(error)), workspace.listing.files)
    trial = trial_of(cell, "rehearsal")
    if calls:
        stopped = f"at the host tool {calls[0].name}, which a rehearsal never calls"
        return Rehearsal(trial.model_copy(update={"stopped": stopped, "error": None}), files, calls[0])
    return Rehearsal(trial.model_copy(update={"stopped": _stopped(cell, timeout)}), files)


def trial_of(cell: Cell, kind: Literal["rehearsal", "held"]) -> Trial:
    output = "".join(output_text(output) for output in cell.outputs if output["output_type"] != "error")
    return Trial(kind=kind, status=cell.status, output=clip(output, _MAX_OUTPUT), error=cell.error)


def _stopped(cell: Cell, timeout: float) -> str | None:
    if cell.status == "timeout":
        return f"at its time limit of {timeout:g} seconds"
    if _NO_NETWORK.search(clip(cell.text, 20_000)):
        return "at the network, which a rehearsal does not have"
    return None if cell.status in ("ok", "error") else f"({cell.status.replace('_', ' ')})"
