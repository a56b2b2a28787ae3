"""How far a task has come, which is what the user gets if it is stopped."""

from collections.abc import Sequence

from codeact.modes.context import Work
from codeact.session.events import PlanEvent, PlanStep
from codeact.values import Value


class _Progress(Value):
    task: str
    text: str
    steps: list[PlanStep] = []


def keep_draft(work: Work, text: str) -> None:
    work.log.set_slot("progress", _Progress(task=work.task.key, text=text))


def show_plan(work: Work, name: str, steps: Sequence[PlanStep]) -> None:
    text = "\n".join(f"{step.text}\n{step.result}" for step in steps if step.state == "done")
    work.log.set_slot("progress", _Progress(task=work.task.key, text=text, steps=list(steps)))
    work.record(name, PlanEvent(steps=list(steps)))


def salvage(work: Work) -> str:
    """The latest draft, or the finished steps. Those that will now never run are shown as skipped."""
    progress = work.log.slot("progress", _Progress)
    if not progress or progress.task != work.task.key:
        return ""
    steps = [s if s.state == "done" else s.model_copy(update={"state": "skipped"}) for s in progress.steps]
    if steps != progress.steps:
        work.record("plan given up", PlanEvent(steps=steps))
    return progress.text
