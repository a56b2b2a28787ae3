"""Builds the `Result` of a task from what its session has stored."""

from codeact.gate.requests import Request
from codeact.modes.tasks.events import EVENT, NoteEvent
from codeact.modes.tasks.results import Files, Result, Task, TaskOutcome
from codeact.runtime.manifest import compare
from codeact.store.log import Log
from codeact.store.states import Outcome
from codeact.workspace.hazards import as_data
from codeact.workspace.workspace import Workspace

_MAX_NOTES = 50


def task_notes(task: Task, log: Log) -> list[str]:
    """The text of the task's latest `NoteEvent`s, without repeats."""
    events = map(EVENT.validate_json, log.bodies_under(task.key, "event"))
    return list(dict.fromkeys(event.text for event in events if isinstance(event, NoteEvent)))[-_MAX_NOTES:]


def brief_result(ending: TaskOutcome, workspace: Workspace) -> Result:
    """A result without cells or files. A task does not count as done until its changes have reached the folder."""
    fields, folder = dict(ending), workspace.folder
    if folder and folder.failure:
        fields |= {"undelivered": folder.undelivered, "notes": [*ending.notes, folder.failure]}
        if ending.status != "waiting":
            fields |= {"status": "stopped", "stop_reason": "undelivered"}
    return Result(**fields, session_id=workspace.log.session)


def full_result(task: Task, workspace: Workspace, pending: Request | None) -> Result:
    """The result with the task's cells, and the files that they made or changed."""
    log, files, blobs = workspace.log, workspace.listing.files, workspace.blobs
    ending = task.ending or TaskOutcome(status="waiting", notes=task_notes(task, log), usage=task.spent.usage)
    cells = [outcome.cell for outcome in log.entries("outcome", Outcome, task.key) if outcome.cell]
    touched = {change.path for cell in cells for change in cell.changes}
    earlier = workspace.listing_at(task.began_at).files if touched else files
    made = {
        change.path: as_data(change.path, files[change.path], earlier.get(change.path), blobs)
        for change in (compare(earlier, files) if touched else [])
        if change.kind != "deleted" and change.path in touched
    }
    more = {"pending": pending, "cells": cells, "files": Files(made, blobs)}
    return brief_result(ending, workspace).model_copy(update=more)
