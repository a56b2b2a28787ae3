"""Runs the caller's own code as one cell through the gate. The model is told about it with the next question."""

from codeact.modes.context import TaskContext
from codeact.modes.extension import BRIEFING_TOKENS
from codeact.modes.prompts.templates import observe
from codeact.modes.tasks.results import TaskOutcome
from codeact.runtime.cell import clip
from codeact.text import fenced

_TOLD_CHARACTERS, _TOLD_TOKENS = 2000, 300


def run_own_code(context: TaskContext) -> TaskOutcome:
    """Run the task's text as a cell. The answer is what it printed, or why it did not run."""
    is_new = not context.outcomes() and not context.has_open_request()
    if is_new and (news := context.hooks.before_task(BRIEFING_TOKENS)):
        context.conversation.say(context.key("reloaded"), news)
    outcome = context.execute("cell", context.task.text, revisable=False)
    if not outcome.cell:
        return TaskOutcome(status="done", answer=outcome.message)
    observation = observe(outcome.model_copy(update={"edited": False}), _TOLD_TOKENS)
    code = fenced(clip(outcome.code, _TOLD_CHARACTERS), "python")
    context.conversation.say(context.key("told"), f"The user ran:\n{code}\n{observation}", "task")
    if outcome.cell.status in ("interrupted", "timeout"):
        context.check()
    return TaskOutcome(status="done", answer=outcome.cell.text.rstrip("\n"))
