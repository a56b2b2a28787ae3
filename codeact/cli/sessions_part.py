"""`codeact sessions` and `codeact export`."""

from pathlib import Path
from typing import Annotated

import typer

from codeact.cli.flags import Home, Json, flag
from codeact.errors import UsageError

_ACTIONS = ("list", "show", "audit", "delete", "prune")


def sessions(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ACTION] [ID]", help="The start of an id will do; `last` is the latest."),
    ] = None,
    force: Annotated[
        bool, flag(None, "Delete a session that holds the only copy of a file.", "--force")
    ] = False,
    json: Json = False,
    home: Home = None,
) -> None:
    """List, show and delete stored sessions.

    \b
    codeact sessions               list them, the latest first
    codeact sessions [show] ID     its set-up, tasks, cells, answers and audit log
    codeact sessions audit ID      only the audit log, which outlasts the session
    codeact sessions delete ID...  delete them, and the data that only they use
    codeact sessions prune         free the data that no session uses
    """
    words = words or ["list"]
    action, *ids = words if words[0] in _ACTIONS else ["show", *words]
    if action in ("list", "prune") and ids:
        raise UsageError(f"`codeact sessions {action}` takes no id.")
    if action in ("show", "audit", "delete") and not ids:
        raise UsageError(f"Say which session: codeact sessions {action} ID")
    if action in ("show", "audit") and len(ids) > 1:
        raise UsageError(f"Give one session's id, after one of {', '.join(_ACTIONS)}.")
    from codeact.cli.sessions import Archive

    getattr(Archive(home, json, force), f"do_{action}")(*ids)


def export(
    id: Annotated[str, typer.Argument(metavar="ID", help="The session; `last` is the latest.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="By default ID.ipynb; - is stdout.")
    ] = None,
    force: Annotated[bool, flag(None, "Replace the file if it exists.", "--force")] = False,
    home: Home = None,
) -> None:
    """Write a session as a Jupyter notebook."""
    from codeact.cli import stored
    from codeact.cli.screen import Screen, json_escaped
    from codeact.session.export import notebook_text, write_notebook
    from codeact.session.history import history

    log = stored.find(stored.open_store(home), id)
    if str(file) == "-":
        print(json_escaped(notebook_text(history(log))), end="")
        return
    target = file or Path(f"{log.session}.ipynb")
    if not force and target.expanduser().exists():
        raise UsageError(f"{target} exists. Choose another name, or replace it with --force.")
    Screen().line(f"Saved {write_notebook(history(log), target)}", "green")
