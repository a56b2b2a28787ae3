"""`codeact run` and `codeact exec`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from codeact.cli.flags import AgentFlags, GateFlags, Handback, Places, Resume, flag, with_flags
from codeact.errors import FileError, UsageError


@with_flags
def run(
    places: Places,
    handback: Handback,
    flags: AgentFlags,
    task: Annotated[
        list[str] | None, typer.Argument(metavar="TASK", help="What to do, in words; - reads it from stdin.")
    ] = None,
    resume: Resume = None,
    plan: Annotated[list[str] | None, flag("STEP", "Your own plan, for a plan mode. Repeatable.")] = None,
) -> int:
    """Give the model a task.

    The answer goes to stdout and the progress to stderr. With --resume and no task, the session's last
    task is finished, or its result is given again.
    """
    text = read_text("-") if task == ["-"] else " ".join(task or ())
    if not text.strip() and (task or plan or not resume):
        raise UsageError('Say what to do: codeact run "Which region sold most?" -f sales.csv')
    from codeact.cli.opening import opened
    from codeact.cli.task_runner import errand

    with opened(flags, places, handback, resume, needs_model=True) as (agent, session):
        return errand(agent, session, handback, (lambda: session.run(text, plan or None)) if text else None)


@with_flags
def execute(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A Python file; - reads the code from stdin.")],
    places: Places,
    handback: Handback,
    flags: GateFlags,
    resume: Resume = None,
) -> int:
    """Run your own Python in the sandbox, through the same gate.

    What it prints goes to stdout. The exit status is 1 if it fails or is rejected.
    """
    if not (code := read_text(file)).strip():
        raise UsageError(f"There is no code in {'stdin' if file == '-' else file}.")
    from codeact.cli.opening import opened
    from codeact.cli.task_runner import errand

    with opened(flags, places, handback, resume, needs_model=False) as (agent, session):
        return errand(agent, session, handback, lambda: session.execute(code))


def read_text(file: str) -> str:
    """The text of a file, or for "-" of stdin. A byte order mark or a coding line may name its encoding."""
    from importlib.util import decode_source

    name = "stdin" if file == "-" else file
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).expanduser().read_bytes()
        # PowerShell's `>` writes UTF-16.
        return data.decode("utf-16") if data.startswith((b"\xff\xfe", b"\xfe\xff")) else decode_source(data)
    except OSError as error:
        raise FileError(f"Cannot read {name}: {error.strerror}. Check the path.") from None
    except (SyntaxError, UnicodeError):
        raise FileError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
