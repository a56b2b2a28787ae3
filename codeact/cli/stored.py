"""What commands read from a home without opening a session."""

from pathlib import Path

from codeact.errors import SessionError
from codeact.settings import Settings
from codeact.store.log import Log
from codeact.store.store import Store
from codeact.tasks.config import SessionConfig
from codeact.text import listed

_SHORTEST_PREFIX = 4


def open_store(home: Path | None) -> Store:
    return Store(Settings(home=home).home)


def find(store: Store, given: str) -> Log:
    """The session with this id, or whose id alone starts so. `last` is the latest."""
    ids = [session.id for session in store.sessions()]
    if given == "last" and ids:
        return store.log(ids[0])
    found = [id for id in ids if id.startswith(given)] if len(given) >= _SHORTEST_PREFIX else []
    if len(found) > 1 and given not in found:
        raise SessionError(f"Several sessions start with {given}: {listed(found)}. Give more of the id.")
    return store.log(found[0] if len(found) == 1 else given)


def setup_of(log: Log) -> SessionConfig | None:
    return log.slot("setup", SessionConfig)


def is_open(store: Store, session: str) -> bool:
    """Whether a live process owns the session."""
    try:
        store.lock(session).release()
    except SessionError:
        return True
    return False
