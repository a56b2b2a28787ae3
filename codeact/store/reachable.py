"""Finds the chunks that a session holds but does not refer to, such as those of a rejected cell."""

import re

from codeact.store.database import Database

_DIGEST = re.compile(r"[0-9a-f]{64}")
# The search starts from everything that a session stores, except closed requests and the values saved with
# `Log.keep`. Those values count only if something refers to them.
_ROOTS = (
    "SELECT head FROM sessions WHERE id = ?",
    "SELECT body FROM log JOIN records USING (digest) WHERE session = ? AND kind != 'kept'",
    "SELECT body FROM slots WHERE session = ?",
    "SELECT body FROM folder_records WHERE session = ?",
    "SELECT body || context FROM requests WHERE session = ? AND NOT closed",
)
_KEPT = "SELECT body FROM log JOIN records USING (digest) WHERE session = ? AND key = ? AND kind = 'kept'"


def unreferenced(database: Database, session: str) -> set[str]:
    """The hashes of the chunks that the session holds but does not refer to.

    Any text that looks like a hash counts as a reference, so a new kind of record cannot lose its data.
    """
    held = {digest for (digest,) in database.rows("SELECT digest FROM holds WHERE session = ?", session)}
    texts, seen = [text for query in _ROOTS for (text,) in database.rows(query, session)], set[str]()
    while texts:
        new = set(_DIGEST.findall(texts.pop())) - seen
        seen |= new
        texts += filter(None, (database.one(_KEPT, session, key) for key in new))
    return held - seen
