"""`codeact mcp`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from codeact.cli.flags import GateFlags, Places, Resume, Saving, flag, with_flags

if TYPE_CHECKING:
    from codeact.session.results import Result


@with_flags
def mcp(
    flags: GateFlags,
    places: Places,
    resume: Resume = None,
    out: Annotated[Path | None, flag("DIR", "Save new files and plots here, as they are made.")] = None,
) -> None:
    """Give an MCP client a sandboxed Python kernel, over stdio. It needs no model."""
    from codeact.cli.opening import opened
    from codeact.integrations.mcp import build_server

    if flags.critic is None and not (flags.model or flags.critic_model):
        flags = replace(flags, critic=False)
    with opened(flags, places, Saving(out=out), resume, needs_model=False) as (_, session):
        build_server(session, partial(_save, out) if out else None).run("stdio")


def _save(out: Path, result: "Result") -> list[str]:
    from codeact.text import listed, one_line

    saved = result.save(out)
    places = [str(Path(place).absolute()) for place in saved]
    withheld = [f"Did not save {one_line(path)}: {reason}." for path, reason in saved.withheld.items()]
    return [f"Saved for the user: {listed(places)}"] * bool(places) + withheld[:10]
