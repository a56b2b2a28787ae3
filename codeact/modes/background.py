"""What a model outside the session's conversation needs to know of the session."""

from pydantic import RootModel

from codeact.modes.context import Work
from codeact.prompts import input_files
from codeact.runtime.cell import clip
from codeact.runtime.manifest import files_of
from codeact.session.events import Event, ResultEvent, TaskEvent
from codeact.text import listed

_TASKS, _EVENTS = 3, 300


class _Stored(RootModel[Event]):
    """An event in the log."""


def open_task(work: Work) -> None:
    """Put the task into the session's conversation, where later tasks find it. This profiles new files."""
    work.conversation.say(work.key("task"), work.opening, "task")


def earlier_tasks(work: Work) -> str:
    """The last few that ended, each with its answer."""
    told, task, characters = [], None, work.crew.model.window // 16
    for event in (stored.root for stored in reversed(work.log.latest("event", _Stored, _EVENTS))):
        if isinstance(event, TaskEvent):
            task = event
        elif isinstance(event, ResultEvent) and task:
            label = "The user ran" if task.own_code else "Earlier task"
            answer = clip(event.result.answer or "(none)", characters)
            told.append(f"{label}: {clip(task.text, characters)}\nResult: {answer}")
    return "\n".join(told[-_TASKS:])


def situation(work: Work) -> str:
    """The earlier tasks, the files and variables as they are now, and the task."""
    listing = work.bench.listing
    made = [path for path in files_of(listing.files) if path not in listing.users]
    files = f"Files made so far: {listed(made)}" if made else ""
    parts = (earlier_tasks(work), input_files.recap(work.bench), files, f"Task: {work.task.text}")
    return "\n\n".join(filter(None, parts))
