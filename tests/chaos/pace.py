"""Shortens codeact's timeouts so that a stall takes only seconds, and scales them up on a busy machine."""

import os

from codeact.analyst.tables import loading as tables
from codeact.gate.gate import Gate
from codeact.runtime import channel, connection, execution
from codeact.runtime.backends.docker import containers, engine

_CELL_SECONDS = 3
_WAITS = (
    (engine, "_CALL_SECONDS", 6),
    (engine, "_GREETING_SECONDS", 3),
    (containers, "_REMOVAL_SECONDS", 6),
    (channel, "_SEND_SECONDS", 4),
    (connection, "_START_SECONDS", 12),
    (connection, "_PING_SECONDS", 2),
    (connection.SandboxConnection, "idle_timeout", 4),
    (tables, "_PROFILE_SECONDS", 6),
    (execution, "_GRACE_SECONDS", 0.5),
    (execution, "_KILL_SECONDS", 1.5),
)


def seconds(when_idle):
    return when_idle * max(1, os.getloadavg()[0] / os.cpu_count() / 2)


def shorten_waits():
    for owner, name, when_idle in _WAITS:
        _replace(owner, name, seconds(when_idle))
    _replace(Gate, "_timeout", lambda *_: seconds(_CELL_SECONDS))


def _replace(owner, name, value):
    assert hasattr(owner, name), f"{name} has been renamed"
    setattr(owner, name, value)
