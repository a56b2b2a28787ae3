"""Starts or resumes the session that a command works in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from codeact.backends.docker import engine
from codeact.cli import stored
from codeact.cli.flags import GateFlags, Places, Saving
from codeact.cli.output import check_out
from codeact.errors import UsageError
from codeact.runtime import sources
from codeact.session.tasks import Task

if TYPE_CHECKING:
    from codeact.agent import Agent
    from codeact.session.session import Session


@contextmanager
def opened(
    flags: GateFlags, places: Places, saving: Saving, resume: str | None, needs_model: bool
) -> Iterator[tuple["Agent", "Session"]]:
    """What can be told beforehand is, and a new session that never got a task is not kept."""
    check_out(saving.out)
    for path in filter(None, [*(places.files or ()), places.folder, *places.mounts().values()]):
        sources.existing(path)
    agent, session = _resume(flags, places, resume) if resume else _start(flags, places, needs_model)
    try:
        with session:
            if resume and places.files:
                session.add(places.files)
            yield agent, session
    finally:
        if not resume and agent.store.log(session.id).slot("task", Task) is None:
            agent.store.delete(session.id)


def _start(flags: GateFlags, places: Places, needs_model: bool) -> tuple["Agent", "Session"]:
    engine.client()
    agent = flags.agent()
    if needs_model:
        from codeact.models.model import check_model

        check_model(agent.setup.model, flags.base_url)
    return agent, agent.session(places.files or (), places.folder, places.mounts())


def _resume(flags: GateFlags, places: Places, given: str) -> tuple["Agent", "Session"]:
    log = stored.find(stored.open_store(flags.home), given)
    setup = stored.setup_of(log)
    folder = places.folder and sources.existing(places.folder)
    mounts = sources.check_mounts(places.mounts())
    if setup and (folder not in (None, setup.folder) or mounts.items() - setup.mounts.items()):
        raise UsageError("A session keeps the folder and mounts that it began with. Add files with --file.")
    agent = flags.agent(setup)
    return agent, agent.open(log.session)
