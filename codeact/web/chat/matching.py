"""Finds the turn that a message follows. A client sends no session's id, only the conversation so far."""

import re
from collections.abc import Sequence

from codeact.runtime.blobs import digest_of
from codeact.session.stored import ChatTurn, StoredSessions
from codeact.web.chat.messages import Exchange

_COMPARED = 30
# Some clients send a reply back with its reasoning before it.
_REASONING = re.compile(r"\s*<(think|details)\b.*?</\1>", re.S)


def reply_digest(reply: str) -> str:
    """The hash of a reply, whatever a client did to its spacing."""
    thought = _REASONING.match(reply)
    return digest_of("".join(reply[thought.end() if thought else 0 :].split()).encode())[:16]


class Conversation:
    """What one person's client has sent. `asker` tells people apart, and `chat` is the client's id for it, if any."""

    def __init__(
        self, sessions: StoredSessions, asker: str, chat: str, exchanges: Sequence[Exchange]
    ) -> None:
        self._sessions, self._chat, self._exchanges = sessions, chat, exchanges
        self._pairs = [
            (digest_of(ascii((asker, each.question)).encode())[:32], reply_digest(each.reply))
            for each in exchanges
        ]

    def new_turn(self, session: str, task: str, files: list[str]) -> ChatTurn:
        """The turn of the last message."""
        *earlier, (key, _) = self._pairs
        return ChatTurn(
            session=session, key=key, task=task, chat=self._chat, earlier=earlier[-_COMPARED:], files=files
        )

    def waiting_turn(self, request: str) -> ChatTurn | None:
        """The turn of the last message whose reply showed this request."""
        return next(
            (turn for turn in self._sessions.turns(self._pairs[-1][0]) if turn.request == request), None
        )

    def previous_turn(self) -> tuple[ChatTurn | None, int]:
        """The latest earlier turn that was answered here, and how many of the exchanges it covers."""
        for index in reversed(range(len(self._pairs) - 1)[-_COMPARED:]):
            if turn := self._turn_at(index):
                return turn, index + 1
        return None, 0

    def _turn_at(self, index: int) -> ChatTurn | None:
        (key, reply), earlier = self._pairs[index], self._pairs[:index][-_COMPARED:]
        files = {upload.digest for upload in self._exchanges[index].uploads}

        def aligned(turn: ChatTurn) -> list[tuple[tuple[str, str], tuple[str, str]]]:
            # From the end, since a client may send only the latest messages.
            return list(zip(reversed(turn.earlier), reversed(earlier), strict=False))

        def same_chat(turn: ChatTurn) -> bool:
            return bool(self._chat) and turn.chat == self._chat

        fitting = [
            turn
            for turn in self._sessions.turns(key)
            if all(ours[0] == theirs[0] for ours, theirs in aligned(turn))
            and (same_chat(turn) or files <= set(turn.files))
        ]
        # A reply that was stopped, or that the person rewrote, cannot be compared. It counts only if no other could.
        sure = [turn for turn in fitting if turn.reply == reply or same_chat(turn)]
        if not sure and len(fitting) == 1 and not (self._chat and fitting[0].chat):
            return fitting[0]

        def likeness(turn: ChatTurn) -> tuple[bool, bool, int, bool]:
            alike = sum(ours == theirs for ours, theirs in aligned(turn))
            return same_chat(turn), turn.reply == reply, alike, len(turn.earlier) == len(earlier)

        return max(sure, key=likeness, default=None)
