"""`codeact serve`, and `codeact token` for its named approvers."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from codeact.cli.flags import AgentFlags, Home, flag, with_flags
from codeact.extras import needs_extra

if TYPE_CHECKING:
    from codeact.web.tokens import Tokens

Name = Annotated[str, typer.Argument(metavar="NAME", help="The name that the audit log records.")]


@with_flags
def serve(
    flags: AgentFlags,
    host: Annotated[str | None, flag("ADDRESS", "Listen here, not on 127.0.0.1.")] = None,
    port: Annotated[int | None, flag("N", "Listen on this port, not on 8765; 0 is any free one.")] = None,
    allow_host: Annotated[list[str] | None, flag("NAME", "Also answer to this name. Repeatable.")] = None,
    max_sessions: Annotated[int | None, flag("N", "How many sessions may be open at once (20).")] = None,
    max_upload: Annotated[str | None, flag("SIZE", "The largest file to upload (200m).")] = None,
    idle: Annotated[
        float | None, flag("SECONDS", "When an idle session gives up its container (600).")
    ] = None,
) -> None:
    """Serve the web page: sessions, and an inbox of everything that waits for a person.

    It prints a link that signs you in. The token in it is new each time, unless CODEACT_TOKEN sets one.
    The other flags apply to sessions that are started on the page.
    """
    with needs_extra("web", "codeact serve"):
        from codeact.web.server import Server
    from codeact.backends.docker import engine
    from codeact.backends.docker.image import ensure_image
    from codeact.cli.screen import Screen

    given = {"host": host, "port": port, "sessions": max_sessions, "upload": max_upload, "idle": idle}
    options = {name: value for name, value in given.items() if value is not None}
    agent, token = flags.agent(), os.environ.get("CODEACT_TOKEN") or None
    server = Server(agent, token=token, allow_hosts=allow_host or (), **options)
    engine.client()
    if not agent.setup.image:
        ensure_image()
    if host not in (None, "127.0.0.1", "::1", "localhost"):
        Screen().line(
            f"Listening on {host} without TLS. Before other machines use it, put an HTTPS proxy in front."
        )
    Screen().say(
        "Open this, and sign in with CODEACT_TOKEN:" if token else "Open this link. Ctrl-C stops the server."
    )
    print(server.url if token else server.link, flush=True)
    server.run()


def issue(name: Name, home: Home = None) -> None:
    """Print a new token for NAME. Only its hash is kept, so it cannot be shown again."""
    print(_tokens(home).issue(name))


def list_tokens(home: Home = None) -> None:
    """List who has a token."""
    from codeact.cli.screen import Screen, moment

    if rows := [(moment(approver.issued), approver.name) for approver in _tokens(home).approvers()]:
        Screen(stderr=False).table(("Issued", "Name"), rows)
    else:
        Screen().say("Nobody has a token. Issue one with `codeact token issue NAME`.")


def revoke(name: Name, home: Home = None) -> None:
    """End NAME's token. A running server heeds that at once."""
    _tokens(home).revoke(name)


def _tokens(home: Path | None) -> "Tokens":
    from codeact.cli.stored import open_store
    from codeact.web.tokens import Tokens

    return Tokens(open_store(home).home)
