"""What is done with a mode's answer, whichever mode it was."""

from typing import Any

from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel, RootModel

from codeact.models.model import read_json
from codeact.models.usage import Stop
from codeact.modes.context import Work
from codeact.modes.grounding import is_word_problem, needs_computing, ungrounded
from codeact.prompts import briefing
from codeact.prompts.conversation import Message
from codeact.runtime.outputs import clip
from codeact.session.results import Ending
from codeact.store.outcomes import Outcome

_RECENT_CELLS = 50
_MAX_OUTPUT = 100_000


class _Untyped(RootModel[dict[str, Any] | list[Any]]):
    """Stands in for an output class that lives in another program."""


def unworked(work: Work, answer: str) -> bool:
    """Whether the model answers, without having tried to run anything, what it can only know by running."""
    if work.log.latest("outcome", Outcome, after=work.task.key):
        return False
    # A guess may well be one of the task's own numbers, which count as grounded.
    if is_word_problem(work.task.text) and ungrounded(answer, []) and not work.log.latest("outcome", Outcome):
        return True
    about_data = work.bench.listing.inputs or work.bench.mounts or needs_computing(work.task.text)
    return bool(work.task.briefing or (about_data and unsupported(work, answer)))


def unsupported(work: Work, answer: str) -> list[str]:
    """The numbers in the answer that appear in no recent output, and not in what the user said."""
    outcomes = work.log.latest("outcome", Outcome, _RECENT_CELLS)
    sources = [
        clip(outcome.cell.text, _MAX_OUTPUT) if outcome.cell else outcome.message for outcome in outcomes
    ]
    return ungrounded(answer, [*reversed(sources), briefing.described(work.bench), work.task.text])


def conclude(work: Work, state: dict[str, Any], output: type[BaseModel] | None) -> Ending:
    answer, task = state["answer"], work.task
    if not task.mode:
        return Ending(status="done", answer=answer)
    # A mode that worked in conversations of its own leaves the session's with the task and the answer.
    if not work.conversation.get(work.key("task")):
        work.conversation.say(work.key("task"), work.opening, "task")
        work.conversation.add(work.key("answer"), Message(role="assistant", text=answer))
    value = _structured(work, answer, output or _Untyped) if task.output_shape else None
    details = state.get("details", {})
    return Ending(
        status="done", answer=answer, value=value, ungrounded=unsupported(work, answer), details=details
    )


def _structured(work: Work, answer: str, output: type[BaseModel]) -> BaseModel:
    try:
        return read_json(output, answer)
    except ValueError as error:
        again = f"That cannot be used: {error}. Reply with only this JSON: {work.task.output_shape}"
    messages = [HumanMessage(work.task.text), AIMessage(answer), HumanMessage(again)]
    if (value := work.ask_for("output", output, messages)) is None:
        raise Stop("output")
    return value
