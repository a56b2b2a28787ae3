"""The turns of chat clients' conversations. They are used to find the session that a later message belongs to."""

import secrets

from pydantic import Field

from codeact.store.database import Database
from codeact.store.log import dump, parse
from codeact.values import Value

_MAX_CANDIDATES = 500


class ChatTurn(Value):
    """A message and its reply. Texts and files are kept only as hashes."""

    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    session: str
    #: A hash of the person and their message.
    key: str
    #: The key of the task that the message started or continued.
    task: str
    #: The id that the client gives the conversation, if it does.
    chat: str = ""
    #: The most recent earlier turns, each as its `key` and its `reply`.
    earlier: list[tuple[str, str]] = []
    reply: str = ""
    #: Whether the reply held the task's result.
    finished: bool = False
    #: The id of the approval request whose card the reply showed.
    request: str | None = None
    #: The files that the session has been given.
    files: list[str] = []
    #: The last file of each name in the most recent HTTP request whose files were accepted. It is `None` in older
    #: stores.
    newest: list[str] | None = None
    #: The files attached to that HTTP request's last message, each with the client's id for it, if any.
    last_message: list[tuple[str, str]] = []
    #: How many messages have arrived since then while a waiting approval kept their files from being accepted.
    waited: int = 0
    #: A hash of the client's id for the person, if the client sends one in a header.
    person: str = ""


def save(database: Database, turn: ChatTurn) -> None:
    """Store a new turn, or update an existing one."""
    database.change(
        "INSERT OR REPLACE INTO chat_turns (id, session, key, body) VALUES (?, ?, ?, ?)",
        turn.id,
        turn.session,
        turn.key,
        dump(turn),
    )


def with_key(database: Database, key: str) -> list[ChatTurn]:
    """The turns with this key, which means the same person and message, the latest first."""
    query = "SELECT body FROM chat_turns WHERE key = ? ORDER BY position DESC LIMIT ?"
    return [parse(ChatTurn, body) for (body,) in database.rows(query, key, _MAX_CANDIDATES)]
