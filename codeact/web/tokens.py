"""People's tokens and roles. Only their hashes are stored."""

import hashlib
import hmac
import os
import secrets
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from codeact.errors import RequestError, StoreError, UsageError, home_errors
from codeact.messages import Message
from codeact.session.stored import StoredSessions
from codeact.text import one_line
from codeact.values import Value

_MAX_NAME = 64


Role = Literal["use", "approve", "administer"]
ROLES: tuple[Role, ...] = get_args(Role)


class Person(Value):
    """Someone who may use the server, and the hash of their token.

    With the role `use` they can have sessions, with `approve` they can answer everyone's requests, and with
    `administer` they can do everything.
    """

    name: str
    digest: str
    roles: tuple[Role, ...] = ()

    def may(self, role: Role) -> bool:
        """Whether they have this role. An administrator has every role."""
        return role in self.roles or "administer" in self.roles

    def can_access(self, owner: str | None) -> bool:
        """Whether they may open a session that has this owner."""
        return self.may("administer") or (self.may("use") and owner == self.name)


class TokenHolder(Person):
    """A person who was issued a token. That is everyone except the holder of the server's own token."""

    issued: datetime
    #: Links in the version 1 format name no token. If this is true, such links in their sessions belong to this token.
    has_version_1_links: bool = False


#: The person whose request is being served. Threads and tasks that the request starts inherit the value.
CALLER: ContextVar[Person] = ContextVar("caller")

_FILE = TypeAdapter(list[TokenHolder])


def new_token() -> str:
    """A random token."""
    return secrets.token_urlsafe(32)


def digest_of(token: str) -> str:
    """The hash of a token. A token is long and random, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """The file of tokens in a home. It is read at each use, so a running server sees a change at once."""

    def __init__(self, home: Path) -> None:
        self._home, self._path = home, home / "tokens.json"
        # If this file is missing, tokens.json is in the version 1 format.
        self._version = home / "tokens.version"

    def holders(self) -> list[TokenHolder]:
        """Everyone who has a token. The first call on a file of version 1 migrates it."""
        with home_errors(self._home):
            if not self._path.exists():
                return []
            if self._version.exists():
                return self._read()
        with self._changing() as holders:
            return holders

    def with_digest(self, digest: str) -> TokenHolder | None:
        """The person whose token has this hash. An entry with no roles is ignored."""
        holders = (holder for holder in self.holders() if holder.roles)
        return next((h for h in holders if hmac.compare_digest(h.digest.encode(), digest.encode())), None)

    def named(self, name: str | None) -> TokenHolder | None:
        """The person with this name, if they have a token."""
        return next((holder for holder in self.holders() if holder.name == name), None)

    def is_limited(self, name: str | None) -> bool:
        """Whether the per-person limits apply to this name. Administrators have no limits."""
        return bool((holder := self.named(name)) and not holder.may("administer"))

    def is_revoked(self, person: Person) -> bool:
        """Whether this person's token was revoked or replaced. If the file is unreadable, this is true for all."""
        try:
            return isinstance(person, TokenHolder) and not self.with_digest(person.digest)
        except StoreError:
            return True

    def issue(self, name: str, roles: Iterable[str] = ("use",), *, inherit: bool = False) -> str:
        """Make a token for a new person. Returns the token, which cannot be read again.

        If someone had this name before, only administrators can open their sessions. With `inherit`, the new person
        gets those sessions.
        """
        checked = _checked(roles)
        if not 0 < len(name) <= _MAX_NAME or name != one_line(name).strip():
            raise UsageError(
                Message(
                    "A name is 1 to {max_name} visible characters, with no space at either end.",
                    max_name=_MAX_NAME,
                )
            )
        token, sessions = new_token(), StoredSessions.at(self._home)
        with self._changing() as holders:
            if any(holder.name == name for holder in holders):
                raise UsageError(
                    Message("{name} has a token already. `codeact token rotate` replaces it.", name=name)
                )
            if inherit:
                sessions.hand_back(name)
            else:
                sessions.set_aside(name)
            holders.append(_holder(name, checked, token))
        return token

    def rotate(self, name: str, roles: Iterable[str] | None = None) -> str:
        """Replace a person's token, and return the new one. They keep their sessions, and by default their roles."""
        token = new_token()
        with self._changing() as holders:
            index = _index(holders, name)
            holders[index] = _holder(name, _checked(holders[index].roles if roles is None else roles), token)
        return token

    def revoke(self, name: str) -> None:
        """Remove a person's token, and reject the requests that are waiting in their sessions."""
        with self._changing() as holders:
            del holders[_index(holders, name)]
        self.reject_requests(StoredSessions.at(self._home).owned_by(name))

    def reject_requests(self, session_ids: Set[str]) -> None:
        """Reject the waiting requests of these sessions, because their owner's token was revoked."""
        sessions = StoredSessions.at(self._home)
        for request in sessions.waiting():
            if request.session_id in session_ids:
                # Someone else may have just answered the request.
                with suppress(RequestError):
                    sessions.decide(
                        request.id, "reject", Message("The token of the session's owner was revoked.")
                    )

    def first_own_digest(self, digest: str) -> str:
        """The hash of the server's own token at its first start after the migration. The first call stores it."""
        path = self._home / "tokens.first"
        with self._locked():
            if not path.exists():
                _replace(path, digest.encode())
            return path.read_text()

    def _read(self) -> list[TokenHolder]:
        try:
            return _FILE.validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return []
        except ValidationError:
            raise StoreError(
                Message(
                    "{path} is damaged. Remove it, and issue the tokens again with --inherit.",
                    path=self._path,
                )
            ) from None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with home_errors(self._home):
            self._home.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(self._path.with_suffix(".lock")):
                yield

    @contextmanager
    def _changing(self) -> Iterator[list[TokenHolder]]:
        with self._locked():
            if not self._version.exists():
                _replace(self._path, _FILE.dump_json([_migrated(each) for each in self._read()], indent=2))
                _replace(self._version, b"2\n")
            holders = self._read()
            yield holders
            _replace(self._path, _FILE.dump_json(holders, indent=2))


def _migrated(holder: TokenHolder) -> TokenHolder:
    """Migrate an entry of version 1. In that version, an entry that listed no roles had all of them."""
    roles = holder.roles if "roles" in holder.model_fields_set else ROLES
    return holder.model_copy(update={"roles": roles, "has_version_1_links": True})


def _holder(name: str, roles: tuple[Role, ...], token: str) -> TokenHolder:
    return TokenHolder(name=name, roles=roles, issued=datetime.now(UTC), digest=digest_of(token))


def _checked(roles: Iterable[str]) -> tuple[Role, ...]:
    given = {roles} if isinstance(roles, str) else set(roles)
    if not given or given.difference(ROLES):
        raise UsageError(
            Message(
                "The roles are use, approve and administer, not {given!r}.", given=", ".join(sorted(given))
            )
        )
    return tuple(role for role in ROLES if role in given)


def _index(holders: list[TokenHolder], name: str) -> int:
    names = [holder.name for holder in holders]
    if name not in names:
        raise UsageError(Message("{name!r} has no token. `codeact token list` shows who has one.", name=name))
    return names.index(name)


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
