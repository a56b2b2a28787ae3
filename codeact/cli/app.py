"""The commands. Each is one function; what it returns, if anything, is the exit status."""

import os
from typing import Annotated

import typer

from codeact.cli import (
    approvals_part,
    batch_part,
    chat_part,
    commands,
    doctor_part,
    mcp,
    serve,
    sessions_part,
)
from codeact.cli.flags import Command, Home

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit status: 0 done, 1 failed, 2 wrong usage, 3 waiting for a person, 4 stopped by a budget.",
)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"codeact {version('codeact')}")
        raise typer.Exit


@app.callback()
def _root(
    home: Home = None,
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """A model answers by writing Python, which runs in a locked-down container, with approvals and undo."""
    if home:
        os.environ["CODEACT_HOME"] = str(home)


app.command("run", cls=Command)(commands.run)
app.command("chat", cls=Command)(chat_part.chat)
app.command("exec", cls=Command)(commands.execute)
app.command("sessions", cls=Command)(sessions_part.sessions)
app.command("export", cls=Command)(sessions_part.export)
app.command("approvals", cls=Command)(approvals_part.approvals)
app.command("approve", cls=Command)(approvals_part.approve)
app.command("reject", cls=Command)(approvals_part.reject)
app.command("respond", cls=Command)(approvals_part.respond)
app.command("batch", cls=Command)(batch_part.batch)
app.command("serve", cls=Command)(serve.serve)
app.command("mcp", cls=Command)(mcp.mcp)
app.command("doctor", cls=Command)(doctor_part.doctor)

image = typer.Typer(help="Build the sandbox's image.", rich_markup_mode=None)
image.command("build", cls=Command)(doctor_part.build)
app.add_typer(image, name="image")

token = typer.Typer(
    help="Issue, list and revoke the tokens of the web page's approvers.", rich_markup_mode=None
)
token.command("issue", cls=Command)(serve.issue)
token.command("list", cls=Command)(serve.list_tokens)
token.command("revoke", cls=Command)(serve.revoke)
app.add_typer(token, name="token")
