"""Finds the turn that a message follows. A client sends only the conversation so far, and no session id."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from codeact.runtime.blobs import digest_of
from codeact.session.stored import ChatTurn, StoredSessions
from codeact.web.chat.attachments import newest
from codeact.web.chat.messages import Exchange

_COMPARED = 30
# Some clients send a reply back with its reasoning before it.
_REASONING = re.compile(r"\s*<(think|details)\b.*?</\1>", re.S)


def reply_digest(reply: str) -> str:
    """The hash of a reply. It ignores whitespace, which clients change."""
    thought = _REASONING.match(reply)
    return digest_of("".join(reply[thought.end() if thought else 0 :].split()).encode())[:16]


class Sender(NamedTuple):
    """Who sent a request: the token's `name`, and the ids that the client gave, which may be empty.

    `user` is from the request's body. `person` and `chat` are from Open WebUI's headers.
    """

    name: str
    user: str
    person: str
    chat: str


class Conversation:
    """The conversation in one request, which is matched against the stored turns."""

    def __init__(self, sessions: StoredSessions, sender: Sender, exchanges: Sequence[Exchange]) -> None:
        self._sessions, self._sender, self._chat, self._exchanges = sessions, sender, sender.chat, exchanges
        self._person = sender.person and digest_of(ascii(sender.person).encode())[:16]
        self._pairs = [(self._key(each.wording), reply_digest(each.reply)) for each in exchanges]

    def new_turn(self, session: str, task: str) -> ChatTurn:
        """The turn of the last message."""
        *earlier, (key, _) = self._pairs
        return ChatTurn(
            session=session,
            key=key,
            task=task,
            chat=self._chat,
            person=self._person,
            earlier=earlier[-_COMPARED:],
        )

    def save(self, turn: ChatTurn, other_wordings: Sequence[str]) -> None:
        """Store the turn, and a copy for each other wording that later requests may have for its question."""
        self._sessions.save_turn(turn)
        for key in {self._key(wording) for wording in other_wordings} - {turn.key}:
            self._sessions.save_turn(turn.model_copy(update={"id": f"{turn.id} {key}", "key": key}))

    def waiting_turn(self, request: str) -> ChatTurn | None:
        """The stored turn for the last message, if its reply showed this request."""
        return next(
            (turn for turn in self._sessions.turns(self._pairs[-1][0]) if turn.request == request), None
        )

    def previous_turn(self) -> tuple[ChatTurn | None, int]:
        """The latest earlier turn that this server answered, and how many of the exchanges it covers."""
        for index in reversed(range(len(self._pairs) - 1)[-_COMPARED:]):
            if turn := self._turn_at(index):
                return turn, index + 1
        return None, 0

    def _key(self, wording: str) -> str:
        asker = ascii((self._sender.name, self._sender.user))
        return digest_of(ascii((asker, wording)).encode())[:32]

    def _turn_at(self, index: int) -> ChatTurn | None:
        (key, reply), earlier = self._pairs[index], self._pairs[:index][-_COMPARED:]
        files = {upload.digest for upload in self._exchanges[index].uploads}
        versions = {upload.digest for upload in newest(self._exchanges[: index + 1])}

        def aligned(turn: ChatTurn) -> list[tuple[tuple[str, str], tuple[str, str]]]:
            # Align from the end, since a client may send only the latest messages.
            return list(zip(reversed(turn.earlier), reversed(earlier), strict=False))

        def same_chat(turn: ChatTurn) -> bool:
            return bool(self._chat) and turn.chat == self._chat

        fitting = [
            turn
            for turn in self._sessions.turns(key)
            if all(ours[0] == theirs[0] for ours, theirs in aligned(turn))
            and (same_chat(turn) or files <= set(turn.files))
            and not (self._person and turn.person and turn.person != self._person)
        ]
        # A reply that was stopped, or that the user edited, cannot be compared. Accept it if no other turn fits.
        sure = [turn for turn in fitting if turn.reply == reply or same_chat(turn)]
        if not sure and len(fitting) == 1 and not (self._chat and fitting[0].chat):
            return fitting[0] if self._may_continue(fitting[0]) else None

        def likeness(turn: ChatTurn) -> tuple[object, ...]:
            alike = sum(ours == theirs for ours, theirs in aligned(turn))
            # Branches of a chat may differ in nothing but a file.
            theirs = set(turn.files if turn.newest is None else turn.newest)
            same_length = len(turn.earlier) == len(earlier)
            return (
                same_chat(turn),
                turn.reply == reply,
                alike,
                same_length,
                versions <= theirs,
                versions == theirs,
            )

        return max(sure, key=likeness, default=None)

    def _may_continue(self, turn: ChatTurn) -> bool:
        """Whether the sender may continue this turn's session.

        People can share a token and start with the same question, so a matching question alone must not give
        access to someone's files.
        """
        sent = {upload.digest for exchange in self._exchanges for upload in exchange.uploads}
        is_known = bool(self._sender.user or (self._person and turn.person) or turn.earlier)
        return is_known or set(turn.newest or ()) <= sent
