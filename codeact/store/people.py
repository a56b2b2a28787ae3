"""Who owns each session.

Only a server's sessions have an owner; the others belong to whoever can use the home folder.
"""

from codeact.settings import current_user
from codeact.store.database import Database
from codeact.store.log import Log
from codeact.values import Value

_SLOT = "people"
#: A query for the ids of the sessions of the person given as its first value.
OWNED = f"SELECT session FROM slots WHERE name = '{_SLOT}' AND json_extract(body, '$.owner') = ?1"


class _People(Value):
    """A session's owner and its authors. The authors are the owner and anyone else who has given it a task.

    If the owner's name is given to another person, it moves to `former_owner`, and the session has no owner.
    """

    owner: str
    authors: list[str]
    former_owner: str = ""


def owner(log: Log) -> str | None:
    """The name of the session's owner."""
    people = log.slot(_SLOT, _People)
    return people.owner if people else None


def authors(log: Log) -> list[str]:
    """The people who have given the session a task."""
    people = log.slot(_SLOT, _People)
    return people.authors if people else [current_user()]


def set_owner(log: Log, name: str) -> None:
    """Make this person the session's owner."""
    log.set_slot(_SLOT, _People(owner=name, authors=[name]))


def add_author(log: Log, name: str) -> None:
    """Record that this person gives the session a task."""
    with log.database.transaction():
        if name not in (known := authors(log)):
            people = log.slot(_SLOT, _People) or _People(owner="", authors=[])
            log.set_slot(_SLOT, people.model_copy(update={"authors": [*known, name]}))


def owned_by(database: Database, name: str) -> set[str]:
    """The ids of this person's sessions."""
    return {session for (session,) in database.rows(OWNED, name)}


def set_aside(database: Database, name: str) -> None:
    """Remove this name as the owner of its sessions, and record it as their former owner."""
    _move_name(database, name, "$.owner", "$.former_owner")


def hand_back(database: Database, name: str) -> None:
    """Make this name the owner again of the sessions that `set_aside` took from it."""
    _move_name(database, name, "$.former_owner", "$.owner")


def former_owners(database: Database) -> dict[str, str]:
    """The id of each session that was set aside, with the name that had it."""
    query = "SELECT session, json_extract(body, '$.former_owner') AS former FROM slots WHERE name = ? AND former != ''"
    return dict(database.rows(query, _SLOT))


def _move_name(database: Database, name: str, source: str, target: str) -> None:
    statement = "UPDATE slots SET body = json_set(body, ?2, '', ?3, ?1) WHERE name = ?4 AND json_extract(body, ?2) = ?1"
    with database.transaction(durable=True):
        database.change(statement, name, source, target, _SLOT)
