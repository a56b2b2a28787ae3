"""Named approvers' tokens. Only their hashes are stored."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from codeact.errors import StoreError, UsageError, home_errors
from codeact.text import one_line
from codeact.values import Value

_MAX_NAME = 64


class Approver(Value):
    """A person who has a token, and the hash of it."""

    name: str
    issued: datetime
    digest: str


_FILE = TypeAdapter(list[Approver])


def new_token() -> str:
    """A random token."""
    return secrets.token_urlsafe(32)


def digest_of(token: str) -> str:
    """The hash of a token. A token is long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """The file of tokens in a home. It is read at each use, so a running server sees a change at once."""

    def __init__(self, home: Path) -> None:
        self._path = home / "tokens.json"

    def approvers(self) -> list[Approver]:
        """Everyone who has a token."""
        with home_errors(self._path.parent):
            try:
                return _FILE.validate_json(self._path.read_bytes())
            except FileNotFoundError:
                return []
            except ValidationError:
                raise StoreError(f"{self._path} is damaged. Remove it and issue the tokens again.") from None

    def name_for(self, token: str) -> str | None:
        """The name that this token was issued to, if any."""
        digest = digest_of(token).encode()
        return next(
            (a.name for a in self.approvers() if hmac.compare_digest(a.digest.encode(), digest)), None
        )

    def issue(self, name: str) -> str:
        """Make a token for a name. Returns the token, which cannot be read again."""
        if not 0 < len(name) <= _MAX_NAME or name != one_line(name).strip():
            raise UsageError(f"A name is 1 to {_MAX_NAME} visible characters, with no space at either end.")
        token = new_token()
        with self._changing() as approvers:
            if any(approver.name == name for approver in approvers):
                raise UsageError(f"{name} has a token already. Revoke it first.")
            approvers.append(Approver(name=name, issued=datetime.now(UTC), digest=digest_of(token)))
        return token

    def revoke(self, name: str) -> None:
        """Remove a name's token."""
        with self._changing() as approvers:
            if not (found := [approver for approver in approvers if approver.name == name]):
                raise UsageError(f"{name!r} has no token. `codeact token list` shows who has one.")
            approvers.remove(found[0])

    @contextmanager
    def _changing(self) -> Iterator[list[Approver]]:
        with home_errors(self._path.parent):
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock")):
                approvers = self.approvers()
                yield approvers
                draft = self._path.with_suffix(".new")
                with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(_FILE.dump_json(approvers, indent=2))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._path)
