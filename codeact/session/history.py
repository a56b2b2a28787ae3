"""A session's past, read from its log. This needs no claim on the session, and no container."""

from collections.abc import Iterator

from codeact.session.events import EVENT, CellEvent, Event
from codeact.store.log import Log, parse
from codeact.store.outcomes import Outcome
from codeact.store.states import State


def history(log: Log) -> Iterator[Event]:
    live, step = set(), log.load(log.head(), State).step
    while step:
        live.add(step)
        step = log.load(log.load(step, Outcome).before, State).step
    for kind, body in log.bodies(("event", "outcome")):
        if kind == "event":
            yield EVENT.validate_json(body)
        elif (outcome := parse(Outcome, body)).cell:
            yield CellEvent(cell=outcome.cell, undone=outcome.key not in live)
