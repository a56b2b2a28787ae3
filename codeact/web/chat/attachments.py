"""Tells the files that a person has just attached from those that their client only sends again.

Most clients leave each file on the message that it came with. Others, like the Pipe for Open WebUI, put all of a
chat's files on its latest message, and none on the earlier ones.
"""

from collections.abc import Sequence

from codeact.session.stored import ChatTurn
from codeact.web.chat.messages import Exchange, Upload


def newest(exchanges: Sequence[Exchange]) -> list[Upload]:
    """The last file of each name."""
    return list({upload.name: upload for exchange in exchanges for upload in exchange.uploads}.values())


class Attachments:
    """The files of a request that follows the turn `before`, which covers the first `covered` exchanges."""

    def __init__(self, exchanges: Sequence[Exchange], before: ChatTurn | None, covered: int) -> None:
        self._exchanges = exchanges
        self._known = before.files if before else []
        self._newest, self._last_message = (before.newest, before.last_message) if before else ([], [])
        #: The first exchange whose files the session has not been offered.
        self._start = max(covered - (before.waited if before else 0), 0)

    def new(self) -> list[Upload]:
        """The files to put into the session, in place of any that it has under their names."""
        had = self._known if self._newest is None else self._newest
        lately = {upload.digest for upload in newest(self._exchanges[self._start :])}
        return [
            upload
            for upload in newest(self._exchanges)
            if upload.digest not in had or (upload.digest in lately and not self._has_moved(upload))
        ]

    def moved(self) -> list[Upload]:
        """The files that the client has carried over from an earlier message to the latest one."""
        new = self.new()
        return [upload for upload in newest(self._exchanges[-1:]) if upload not in new]

    def after_taking(self) -> dict[str, object]:
        """The fields of the next turn, once the new files are in the session."""
        sent = [upload.digest for exchange in self._exchanges for upload in exchange.uploads]
        return {
            "files": list(dict.fromkeys([*self._known, *sent])),
            "newest": [upload.digest for upload in newest(self._exchanges)],
            "last_message": [(upload.digest, upload.id) for upload in self._exchanges[-1].uploads],
        }

    def after_waiting(self) -> dict[str, object]:
        """The fields of the next turn, if the new files have to wait for a later one."""
        return {
            "files": self._known,
            "newest": self._newest,
            "last_message": self._last_message,
            "waited": len(self._exchanges) - self._start,
        }

    def _has_moved(self, upload: Upload) -> bool:
        """Whether the file has left the message that carried it last time, and is on the latest one instead."""
        if self._start and any(u.digest == upload.digest for u in self._exchanges[self._start - 1].uploads):
            return False
        if self._newest is None:
            return all(u.digest != upload.digest for e in self._exchanges[:-1] for u in e.uploads)
        earlier_ids = [id for digest, id in self._last_message if digest == upload.digest]
        if upload.id and earlier_ids and all(earlier_ids):
            return upload.id in earlier_ids
        return 0 < sum(u.digest == upload.digest for u in self._exchanges[-1].uploads) <= len(earlier_ids)
