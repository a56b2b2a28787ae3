"""What one session has stored: an append-only log, a few replaceable values called slots, and its head."""

import json
import time
from collections.abc import Iterator
from typing import Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from codeact.errors import SessionError, StoreError
from codeact.messages import AS_DATA, Message
from codeact.runtime.blobs import digest_of
from codeact.store.database import Database
from codeact.text import shortened
from codeact.values import explain

T = TypeVar("T", bound=BaseModel)

_PAGE = 200
_BODY = "SELECT body FROM log JOIN records USING (digest) WHERE session = ?"


def dump(value: BaseModel) -> str:
    """A value as the JSON that is stored."""
    try:
        return value.model_dump_json(exclude_computed_fields=True, context=AS_DATA)
    except ValueError:
        # A broken terminal or model can produce half a surrogate pair, which cannot be encoded as UTF-8.
        plain = value.model_dump(mode="json", exclude_computed_fields=True, context=AS_DATA)
        return json.dumps(plain, ensure_ascii=False).encode(errors="replace").decode()


def parse(kind: type[T], body: str) -> T:
    """A value from its stored JSON. Raises `StoreError` if that is damaged."""
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        raise StoreError(
            Message(
                "A stored {name} is damaged: {error}",
                name=kind.__name__,
                error=shortened(explain(error), 200),
            )
        ) from None


class Values(Protocol):
    """Keeps values under keys made from their content."""

    def keep(self, value: BaseModel) -> str:
        """Store a value, and return its key."""

    def load(self, key: str, kind: type[T]) -> T:
        """The value with this key."""


class MemoryValues:
    """`Values` in a dictionary of JSON texts."""

    def __init__(self, bodies: dict[str, str]) -> None:
        self._bodies = bodies

    def keep(self, value: BaseModel) -> str:
        body = dump(value)
        self._bodies[key := digest_of(body.encode())] = body
        return key

    def load(self, key: str, kind: type[T]) -> T:
        return parse(kind, self._bodies[key])


class Log:
    """One session's log, slots and head.

    Every entry has a key, so a step that is repeated after a crash finds its earlier entry and adds no
    duplicate.
    """

    def __init__(self, database: Database, session: str) -> None:
        self.database, self.session = database, session

    def append(self, key: str, kind: str, value: BaseModel) -> bool:
        """Add an entry, unless its key is already there. Returns whether it was added."""
        return self._append(key, kind, dump(value))

    def keep(self, value: BaseModel) -> str:
        """Store a value that other entries refer to, and return its key. Equal values are stored once."""
        body = dump(value)
        key = digest_of(body.encode())
        self._append(key, "kept", body)
        return key

    def get(self, key: str, kind: type[T]) -> T | None:
        """The entry with this key, or `None`."""
        body = self.database.one(f"{_BODY} AND key = ?", self.session, key)
        return None if body is None else parse(kind, body)

    def load(self, key: str, kind: type[T]) -> T:
        """The entry with this key. Raises `StoreError` if there is none."""
        if (value := self.get(key, kind)) is None:
            raise StoreError(
                Message(
                    "Session {session} has lost a {name}. Was it deleted meanwhile?",
                    session=self.session,
                    name=kind.__name__,
                )
            )
        return value

    def latest(self, name: str, kind: type[T], count: int = 1, after: str = "") -> list[T]:
        """The last entries of the kind `name`, newest first, back to the key `after`."""
        query = f"{_BODY} AND kind = ? AND position > ? ORDER BY position DESC LIMIT ?"
        rows = self.database.rows(query, self.session, name, self._position(after), count)
        return [parse(kind, body) for (body,) in rows]

    def entries(self, name: str, kind: type[T], after: str = "") -> Iterator[T]:
        """The entries of the kind `name`, in order, from the one after the key `after`."""
        return (parse(kind, body) for _, body in self.bodies((name,), after))

    def bodies_under(self, key: str, name: str) -> list[str]:
        """The JSON of the entries of the kind `name` whose keys are `key`, a slash and more, in order."""
        query = f"{_BODY} AND kind = ? AND position > ? AND instr(key, ?) = 1 ORDER BY position"
        return [
            body for (body,) in self.database.rows(query, self.session, name, self._position(key), f"{key}/")
        ]

    def bodies(self, names: tuple[str, ...], after: str = "") -> Iterator[tuple[str, str]]:
        """The kind and JSON of each entry of these kinds. Entries are read one page at a time."""
        return ((name, body) for _, name, body in self.since(names, self._position(after)))

    def since(self, names: tuple[str, ...], position: int) -> Iterator[tuple[int, str, str]]:
        """Like `bodies`, but starts after `position` and includes each entry's position, so that a reader can
        resume.
        """
        query = (
            "SELECT position, kind, body FROM log INDEXED BY log_by_kind JOIN records USING (digest) "
            f"WHERE session = ? AND kind IN ({', '.join('?' * len(names))}) AND position > ? "
            f"ORDER BY position LIMIT {_PAGE}"
        )
        while page := self.database.rows(query, self.session, *names, position):
            position = page[-1][0]
            yield from page

    def slot(self, name: str, kind: type[T]) -> T | None:
        """The value of a slot, or `None`. Unlike an entry, a slot can be replaced."""
        body = self.database.one("SELECT body FROM slots WHERE session = ? AND name = ?", self.session, name)
        return None if body is None else parse(kind, body)

    def set_slot(self, name: str, value: BaseModel) -> None:
        """Replace the value of a slot."""
        with self.database.transaction():
            self.database.change(
                "INSERT OR REPLACE INTO slots VALUES (?, ?, ?)", self.session, name, dump(value)
            )

    def batch(self) -> str | None:
        """The batch that the session belongs to, if any."""
        name: str | None = self.database.one("SELECT batch FROM sessions WHERE id = ?", self.session)
        return name

    def head(self) -> str:
        """The key of the session's current state."""
        return str(self.database.one("SELECT head FROM sessions WHERE id = ?", self.session) or "")

    def move_head(self, expected: str, head: str) -> None:
        """Make `head` the current state. Raises `SessionError` unless the current one is `expected`."""
        statement = "UPDATE sessions SET head = ?, updated = ? WHERE id = ? AND head = ?"
        if not self.database.change(statement, head, time.time(), self.session, expected):
            raise SessionError(
                Message("Session {session} changed elsewhere meanwhile. Open it again.", session=self.session)
            )

    def set_title(self, title: str) -> None:
        """Set the title if there is none yet, and mark the session as updated."""
        statement = "UPDATE sessions SET title = iif(title = '', ?, title), updated = ? WHERE id = ?"
        self.database.change(statement, title.encode(errors="replace").decode(), time.time(), self.session)

    def _position(self, key: str) -> int:
        return (
            self.database.one("SELECT position FROM log WHERE session = ? AND key = ?", self.session, key)
            or 0
        )

    def _append(self, key: str, kind: str, body: str) -> bool:
        digest = digest_of(body.encode())
        statement = "INSERT OR IGNORE INTO log (session, key, kind, digest) VALUES (?, ?, ?, ?)"
        with self.database.transaction():
            if new := bool(self.database.change(statement, self.session, key, kind, digest)):
                self.database.change("INSERT OR IGNORE INTO records VALUES (?, ?)", digest, body)
        return new
