"""Who decided what, and what each cell did. Entries are never changed, and outlast their session."""

import hashlib
from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from codeact.runtime.cell import Change
from codeact.store.database import Database
from codeact.store.log import dump, parse
from codeact.values import Value


def now() -> datetime:
    return datetime.now(UTC)


def code_hash(code: str) -> str:
    return hashlib.sha256(code.encode(errors="surrogatepass")).hexdigest()


class AuditEntry(Value):
    """`code_hash` is the SHA-256 of the cell; `findings` and `verdict` are as the card had them."""

    event: Literal["asked", "decided", "committed", "refused", "sent_back", "tool_called", "undone"]
    at: datetime = Field(default_factory=now)
    code_hash: str = ""
    request: str | None = None
    findings: list[str] = []
    verdict: str | None = None
    decision: str | None = None
    by: str | None = None
    effects: list[Change] = []
    detail: str = ""


def record(database: Database, session: str, entry: AuditEntry) -> None:
    database.change("INSERT INTO audit (session, body) VALUES (?, ?)", session, dump(entry))


def read(database: Database, session: str) -> list[AuditEntry]:
    rows = database.rows("SELECT body FROM audit WHERE session = ? ORDER BY position", session)
    return [parse(AuditEntry, body) for (body,) in rows]
