"""Whose a session is. Only a server's sessions have an owner; any other belongs to whoever has the home."""

from codeact.settings import current_user
from codeact.store.database import Database
from codeact.store.log import Log
from codeact.values import Value

_SLOT = "people"
#: A query for the ids of the sessions of the person given as its first value.
OWNED = f"SELECT session FROM slots WHERE name = '{_SLOT}' AND json_extract(body, '$.owner') = ?1"


class _People(Value):
    """`authors` are the owner, and whoever else has given it a task."""

    owner: str
    authors: list[str]


def owner(log: Log) -> str | None:
    """The name of the session's owner."""
    people = log.slot(_SLOT, _People)
    return people.owner if people else None


def authors(log: Log) -> list[str]:
    """Those who have given the session its tasks."""
    people = log.slot(_SLOT, _People)
    return people.authors if people else [current_user()]


def set_owner(log: Log, name: str) -> None:
    """Make the session this person's."""
    log.set_slot(_SLOT, _People(owner=name, authors=[name]))


def add_author(log: Log, name: str) -> None:
    """Record that this person gives the session a task."""
    with log.database.transaction():
        if name not in (known := authors(log)):
            log.set_slot(_SLOT, _People(owner=owner(log) or "", authors=[*known, name]))


def owned_by(database: Database, name: str) -> set[str]:
    """The ids of this person's sessions."""
    return {session for (session,) in database.rows(OWNED, name)}
