"""People's tokens and roles. Only their hashes are stored."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from codeact.errors import StoreError, UsageError, home_errors
from codeact.text import one_line
from codeact.values import Value

_MAX_NAME = 64


Role = Literal["use", "approve", "administer"]
ROLES: tuple[Role, ...] = get_args(Role)


class Person(Value):
    """Someone who may use the server. A token from before there were roles has them all.

    `use` is for their own sessions, `approve` for everyone's requests, and `administer` for everything.
    """

    name: str
    roles: tuple[Role, ...] = ROLES

    def may(self, role: Role) -> bool:
        """Whether they have this role, or administer."""
        return role in self.roles or "administer" in self.roles

    def reaches(self, owner: str | None) -> bool:
        """Whether a session with this owner is open to them."""
        return self.may("administer") or (self.may("use") and owner == self.name)


class Approver(Person):
    """A person who has a token, and the hash of it."""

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

    def holder(self, token: str) -> Person | None:
        """The person that this token was issued to, if any."""
        digest = digest_of(token).encode()
        return next((a for a in self.approvers() if hmac.compare_digest(a.digest.encode(), digest)), None)

    def name_for(self, token: str) -> str | None:
        """The name that this token was issued to, if any."""
        return person.name if (person := self.holder(token)) else None

    def is_limited(self, name: str | None) -> bool:
        """Whether the limits on each person hold for this one. They do not for those who administer."""
        return any(a.name == name and not a.may("administer") for a in self.approvers())

    def issue(self, name: str, roles: Iterable[str] = ROLES) -> str:
        """Make a token for a name. Returns the token, which cannot be read again."""
        given = {roles} if isinstance(roles, str) else set(roles)
        if not given or given.difference(ROLES):
            raise UsageError(f"The roles are use, approve and administer, not {', '.join(sorted(given))!r}.")
        if not 0 < len(name) <= _MAX_NAME or name != one_line(name).strip():
            raise UsageError(f"A name is 1 to {_MAX_NAME} visible characters, with no space at either end.")
        token = new_token()
        with self._changing() as approvers:
            if any(approver.name == name for approver in approvers):
                raise UsageError(f"{name} has a token already. Revoke it first.")
            known = tuple(role for role in ROLES if role in given)
            approvers.append(
                Approver(name=name, roles=known, issued=datetime.now(UTC), digest=digest_of(token))
            )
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
