"""Summarises the session for a planner, critic or sub-agent, which does not see its conversation."""

from pydantic import RootModel

from codeact.modes.context import TaskContext
from codeact.modes.tasks.events import Event, ResultEvent, TaskEvent
from codeact.runtime.cell import clip
from codeact.runtime.manifest import files_of
from codeact.text import listed

_TASKS, _EVENTS = 3, 300


class _Stored(RootModel[Event]):
    """An event in the log."""


def earlier_tasks(context: TaskContext) -> str:
    """The last few finished tasks, each with its answer."""
    told, task, characters = [], None, context.models.model.window // 16
    for event in (stored.root for stored in reversed(context.log.latest("event", _Stored, _EVENTS))):
        if isinstance(event, TaskEvent):
            task = event
        elif isinstance(event, ResultEvent) and task:
            label = "The user ran" if task.own_code else "Earlier task"
            answer = clip(event.result.answer or "(none)", characters)
            told.append(f"{label}: {clip(task.text, characters)}\nResult: {answer}")
    return "\n".join(told[-_TASKS:])


def situation(context: TaskContext) -> str:
    """The earlier tasks, the files and variables as they are now, and the task."""
    listing = context.workspace.listing
    made = [path for path in files_of(listing.files) if path not in listing.users]
    files = f"Files made so far: {listed(made)}" if made else ""
    parts = (
        earlier_tasks(context),
        context.recap(),
        context.task.hints,
        files,
        f"Task: {context.task.text}",
    )
    return "\n\n".join(filter(None, parts))
