"""The turns of chat clients' conversations, by which a later message finds its session."""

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
    #: The hash of who asked, and what.
    key: str
    #: The key of the task that it began or went on with.
    task: str
    #: The id that the client gives the conversation, if it does.
    chat: str = ""
    #: The latest turns before it, each as its `key` and its `reply`.
    earlier: list[tuple[str, str]] = []
    reply: str = ""
    #: Whether the reply held the task's result.
    finished: bool = False
    #: The request whose card the reply showed.
    request: str | None = None
    #: The files that the session has been given.
    files: list[str] = []
    #: The last file of each name in the latest request whose files were taken. Earlier stores lack this.
    newest: list[str] | None = None
    #: The files on that request's last message, each with the client's id for it, if it has one.
    last_message: list[tuple[str, str]] = []
    #: How many messages have come since that request, while a card kept their files out.
    waited: int = 0
    #: The hash of the id that the client gives the person, if it does so in a header.
    person: str = ""


def save(database: Database, turn: ChatTurn) -> None:
    """Store a turn, or the new state of one."""
    database.change(
        "INSERT OR REPLACE INTO chat_turns (id, session, key, body) VALUES (?, ?, ?, ?)",
        turn.id,
        turn.session,
        turn.key,
        dump(turn),
    )


def with_key(database: Database, key: str) -> list[ChatTurn]:
    """The turns in which this person asked this, the latest first."""
    query = "SELECT body FROM chat_turns WHERE key = ? ORDER BY position DESC LIMIT ?"
    return [parse(ChatTurn, body) for (body,) in database.rows(query, key, _MAX_CANDIDATES)]
