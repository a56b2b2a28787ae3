"""Tells whether an answer was guessed, and builds a task's final or partial answer."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel, RootModel

from codeact.analyst.answers.agreement import computed
from codeact.analyst.answers.figures import Sources, unsourced
from codeact.analyst.answers.numbers import numbers_in, stated_numbers
from codeact.messages import Message
from codeact.models.model import read_json
from codeact.models.usage import Stop
from codeact.modes.context import TaskContext
from codeact.modes.prompts import templates
from codeact.modes.prompts.conversation import PromptMessage
from codeact.modes.tasks.events import PlanEvent, PlanStep
from codeact.modes.tasks.results import TaskOutcome
from codeact.store.states import Outcome
from codeact.values import Value

_VALUE_CHARACTERS, _VALUE_LINES = 300, 4
_COMPUTING = re.compile(
    r"\b(calculate|compute|how (many|much)|sum|total|average|mean|median|percent\w*)\b"
    r"|计算|算出|多少|求和|平均|\d\s*[-+*/×÷^]\s*\d",
    re.IGNORECASE,
)


def needs_computing(task: str) -> bool:
    return bool(_COMPUTING.search(task)) or len(numbers_in(task)) >= 2


def is_word_problem(task: str) -> bool:
    return bool(_COMPUTING.search(task)) and len(numbers_in(task)) >= 2


class _Untyped(RootModel[dict[str, Any] | list[Any]]):
    """Stands in for an output class that lives in another program."""


def answers_without_running(context: TaskContext, answer: str) -> bool:
    """Whether the model gave an answer that needs computing without trying to run any code."""
    if context.log.latest("outcome", Outcome, after=context.task.key):
        return False
    # A guess may well be one of the task's own numbers, which count as grounded.
    if (
        is_word_problem(context.task.text)
        and stated_numbers(answer)
        and not context.log.latest("outcome", Outcome)
    ):
        return True
    about_data = (
        context.workspace.listing.inputs or context.workspace.mounts or needs_computing(context.task.text)
    )
    return bool(context.task.briefing or (about_data and unsupported(context, answer)))


def unsupported(context: TaskContext, answer: str) -> list[str]:
    """The numbers in the answer that no recent cell computed, and that the user did not give."""
    return unsourced(Sources(context).trace(answer))


def unconcluded_value(context: TaskContext) -> str:
    """The short result that the model's last two cells both computed, if it went on to no answer."""
    task, cells = context.task, context.cells()[-2:]
    about_data = context.tables.catalogue().tables or needs_computing(task.text)
    if task.mode not in ("codeact", "react") or task.output_shape or not about_data or len(cells) < 2:
        return ""
    if any(cell.status != "ok" or cell.changes or templates.warnings(cell) for cell in cells):
        return ""
    earlier, last = (computed([cell], "", "", (), "") for cell in cells)
    text = cells[-1].text.strip()
    is_short = len(text) <= _VALUE_CHARACTERS and text.count("\n") < _VALUE_LINES
    return text if is_short and last.agrees_with(earlier) else ""


def conclude(context: TaskContext, state: dict[str, Any], output: type[BaseModel] | None) -> TaskOutcome:
    """Turn a mode's final state into the task's outcome, parsing the answer as `output` if one is wanted."""
    if context.task.replay:
        return TaskOutcome(**state["ending"])
    answer, task = state["answer"], context.task
    if not task.mode:
        return TaskOutcome(status="done", answer=answer)
    # If the mode used only separate conversations, add the task and the answer to the session's.
    if not context.conversation.get(context.key("task")):
        context.conversation.say(context.key("task"), context.opening, "task")
        context.conversation.add(context.key("answer"), PromptMessage(role="assistant", text=answer))
    sources = Sources(context)
    answer, corrections = sources.mend(answer)
    for wrong, right in corrections.items():
        context.note(
            f"corrected {wrong}",
            Message(
                "The model wrote {wrong}. The answer has {right}, as it was computed.",
                wrong=wrong,
                right=right,
            ),
        )
    figures = sources.trace(answer)
    value = _structured(context, answer, output or _Untyped) if task.output_shape else None
    details = state.get("details", {})
    for cell in context.cells()[-1:]:
        for number, warning in enumerate(templates.warnings(cell)):
            context.note(
                f"warning {number}",
                Message("The answer follows a cell with a warning. {warning}", warning=warning),
            )
    return TaskOutcome(
        status="done",
        answer=answer,
        value=value,
        figures=figures,
        ungrounded=unsourced(figures),
        details=details,
    )


def _structured(context: TaskContext, answer: str, output: type[BaseModel]) -> BaseModel:
    try:
        return read_json(output, answer)
    except ValueError as error:
        again = f"That cannot be used: {error}. Reply with only this JSON: {context.task.output_shape}"
    messages = [HumanMessage(context.task.text), AIMessage(answer), HumanMessage(again)]
    if (value := context.ask_for("output", output, messages)) is None:
        raise Stop("output")
    return value


class _Progress(Value):
    task: str
    text: str
    steps: list[PlanStep] = []


def keep_draft(context: TaskContext, text: str) -> None:
    """Store the latest draft, which becomes the answer if the task is stopped."""
    context.log.set_slot("progress", _Progress(task=context.task.key, text=text))


def show_plan(context: TaskContext, name: str, steps: Sequence[PlanStep]) -> None:
    """Emit a plan event, and store the finished steps as the answer in case the task is stopped."""
    text = "\n".join(f"{step.text}\n{step.result}" for step in steps if step.state == "done")
    context.log.set_slot("progress", _Progress(task=context.task.key, text=text, steps=list(steps)))
    context.record(name, PlanEvent(steps=list(steps)))


def partial_answer(context: TaskContext) -> str:
    """A stopped task's answer: the latest draft, or the finished steps. The others are marked as skipped."""
    progress = context.log.slot("progress", _Progress)
    if not progress or progress.task != context.task.key:
        return ""
    steps = [s if s.state == "done" else s.model_copy(update={"state": "skipped"}) for s in progress.steps]
    if steps != progress.steps:
        context.record("plan given up", PlanEvent(steps=steps))
    return progress.text
