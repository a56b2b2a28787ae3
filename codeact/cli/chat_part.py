"""`codeact chat`."""

from codeact.cli.flags import AgentFlags, Places, Resume, Saving, with_flags
from codeact.errors import UsageError


@with_flags
def chat(places: Places, saving: Saving, flags: AgentFlags, resume: Resume = None) -> None:
    """Talk with the model, in a session that keeps its variables.

    Enter sends; Alt-Enter, or a backslash at the end of a line, starts a new line. Ctrl-C stops the cell
    or the model and keeps the session. /help lists the commands, and Ctrl-D leaves.
    """
    from codeact.cli.chat import Talk
    from codeact.cli.opening import opened
    from codeact.cli.task_runner import at_terminal

    if not at_terminal():
        raise UsageError("Chat needs a terminal. In a script, use `codeact run`, with --resume to go on.")
    with opened(flags, places, saving, resume, needs_model=True) as (agent, session):
        Talk(agent, session, saving).loop()
