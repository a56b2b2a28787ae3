"""The product's waits, cut short so that a stall costs seconds, and stretched again on a busy machine."""

import os

from codeact.agents import briefing
from codeact.container import channel, engine, guest, owners, running
from codeact.guard.gatekeeper import Gatekeeper

_CELL_SECONDS = 3
_WAITS = (
    (engine, "_CALL_SECONDS", 6),
    (engine, "_GREETING_SECONDS", 3),
    (owners, "_REMOVAL_SECONDS", 6),
    (channel, "_SEND_SECONDS", 4),
    (guest, "_START_SECONDS", 12),
    (guest, "_PING_SECONDS", 2),
    (guest.Guest, "patience", 4),
    (briefing, "_PROFILE_SECONDS", 6),
    (running, "_GRACE_SECONDS", 0.5),
    (running, "_KILL_SECONDS", 1.5),
)


def seconds(when_idle):
    return when_idle * max(1, os.getloadavg()[0] / os.cpu_count() / 2)


def shorten_waits():
    for owner, name, when_idle in _WAITS:
        _replace(owner, name, seconds(when_idle))
    _replace(Gatekeeper, "_timeout", lambda _: seconds(_CELL_SECONDS))


def _replace(owner, name, value):
    assert hasattr(owner, name), f"{name} has been renamed"
    setattr(owner, name, value)
