"""The audit log: who decided what, and what each cell did. Entries never change, and outlive their session."""

import hashlib
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from codeact.messages import Text
from codeact.runtime.cell import Change
from codeact.store.database import Database
from codeact.store.log import dump, parse
from codeact.values import Value


def now() -> datetime:
    """The current time in UTC."""
    return datetime.now(UTC)


def code_hash(code: str) -> str:
    """The SHA-256 by which the audit log names a cell."""
    return hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()


class AuditEntry(Value):
    """One event in the audit log.

    `code_hash` is the SHA-256 of the cell; `findings` and `verdict` are as the request showed them.
    """

    event: Literal[
        "asked",
        "decided",
        "committed",
        "refused",
        "sent_back",
        "tool_called",
        "undone",
        "connected",
        "not_connected",
    ]
    at: datetime = Field(default_factory=now)
    code_hash: str = ""
    request: str | None = None
    findings: list[Text] = []
    verdict: Text | None = None
    decision: str | None = None
    by: str | None = None
    effects: list[Change] = []
    detail: Text = ""


def record(database: Database, session: str, entry: AuditEntry) -> None:
    """Append an entry."""
    database.change("INSERT INTO audit (session, body) VALUES (?, ?)", session, dump(entry))


def read(database: Database, session: str) -> list[AuditEntry]:
    """A session's entries, the oldest first."""
    rows = database.rows("SELECT body FROM audit WHERE session = ? ORDER BY position", session)
    return [parse(AuditEntry, body) for (body,) in rows]
