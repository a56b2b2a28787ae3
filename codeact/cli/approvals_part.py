"""`codeact approvals`, `approve`, `reject` and `respond`."""

from dataclasses import dataclass
from typing import Annotated

import typer

from codeact.cli.commands import read_text
from codeact.cli.flags import Handback, Home, Json, flag, with_flags
from codeact.errors import UsageError

RequestId = Annotated[str, typer.Argument(metavar="ID", help="The request, as `codeact approvals` lists it.")]


@dataclass(kw_only=True)
class Deciding(Handback):
    record_only: Annotated[
        bool, flag(None, "Record the decision, and do not carry the session on.", "--record-only")
    ] = False
    home: Home = None


def approvals(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Only this request.")] = None,
    json: Json = False,
    home: Home = None,
) -> None:
    """Show the card of everything that waits for a person."""
    from codeact.cli.approvals import show_waiting

    show_waiting(id, json, home)


@with_flags
def approve(
    id: RequestId,
    flags: Deciding,
    edit: Annotated[str | None, flag("FILE", "Send this code, or plan, instead; - is stdin.")] = None,
    remember: Annotated[
        bool, flag(None, "Allow these kinds of finding for the rest of the session.", "--remember")
    ] = False,
) -> int:
    """Approve a request.

    If a program is waiting for the decision, it goes on. Otherwise this command carries the session on,
    where it can rebuild the session's model and tools. Edited code passes the gate again.
    """
    if edit and remember:
        raise UsageError("--remember goes with the code as it is, not with --edit.")
    from codeact.cli.approvals import decide

    if edit is not None:
        return decide(id, "edit", read_text(edit), flags)
    return decide(id, "approve", "", flags, remember)


@with_flags
def reject(
    id: RequestId,
    flags: Deciding,
    words: Annotated[list[str] | None, typer.Argument(metavar="REASON", help="The model is told.")] = None,
    reason: Annotated[str, flag("TEXT", "The same as REASON.")] = "",
) -> int:
    """Reject a request."""
    from codeact.cli.approvals import decide

    return decide(id, "reject", " ".join([reason, *(words or ())]).strip(), flags)


@with_flags
def respond(
    id: RequestId,
    words: Annotated[list[str], typer.Argument(metavar="TEXT", help="Your reply; - reads it from stdin.")],
    flags: Deciding,
) -> int:
    """Answer the model's question, or reply to a request in words."""
    from codeact.cli.approvals import decide

    return decide(id, "respond", read_text("-").strip() if words == ["-"] else " ".join(words), flags)
