"""Distinguishes files that the user has just attached from files that their client is only sending again.

Most clients leave each file on the message that it came with. Others, like the Pipe for Open WebUI, put all of a
chat's files on its latest message, and none on the earlier ones.
"""

from collections.abc import Sequence

from codeact.session.stored import ChatTurn
from codeact.web.chat.messages import Exchange, Upload


def newest(exchanges: Sequence[Exchange]) -> list[Upload]:
    """For each file name, the latest upload."""
    return list({upload.name: upload for exchange in exchanges for upload in exchange.uploads}.values())


class Attachments:
    """The files in a chat request. `before` is the previous turn, which covers the first `covered` exchanges."""

    def __init__(self, exchanges: Sequence[Exchange], before: ChatTurn | None, covered: int) -> None:
        self._exchanges = exchanges
        self._known = before.files if before else []
        self._newest, self._last_message = (before.newest, before.last_message) if before else ([], [])
        #: The index of the first exchange whose files have not been given to the session yet.
        self._start = max(covered - (before.waited if before else 0), 0)

    def new(self) -> list[Upload]:
        """The files to add to the session. They replace any files with the same names."""
        had = self._known if self._newest is None else self._newest
        lately = {upload.digest for upload in newest(self._exchanges[self._start :])}
        return [
            upload
            for upload in newest(self._exchanges)
            if upload.digest not in had or (upload.digest in lately and not self._has_moved(upload))
        ]

    def namesakes(self) -> list[Upload]:
        """New files that would be lost, because a later file in the same message has the same name."""
        found: dict[str, Upload] = {}
        for exchange in self._exchanges[self._start :]:
            seen = {*self._known, *(upload.digest for upload in newest([exchange]))}
            found |= {upload.digest: upload for upload in exchange.uploads if upload.digest not in seen}
        return list(found.values())

    def moved(self) -> list[Upload]:
        """The files that the client has carried over from an earlier message to the latest one."""
        new = self.new()
        return [upload for upload in newest(self._exchanges[-1:]) if upload not in new]

    def after_taking(self) -> dict[str, object]:
        """The fields to store with the next turn, if the new files were added to the session."""
        sent = [upload.digest for exchange in self._exchanges for upload in exchange.uploads]
        return {
            "files": list(dict.fromkeys([*self._known, *sent])),
            "newest": [upload.digest for upload in newest(self._exchanges)],
            "last_message": [(upload.digest, upload.id) for upload in self._exchanges[-1].uploads],
        }

    def after_waiting(self) -> dict[str, object]:
        """The fields to store with the next turn, if adding the new files is postponed to a later turn."""
        return {
            "files": self._known,
            "newest": self._newest,
            "last_message": self._last_message,
            "waited": len(self._exchanges) - self._start,
        }

    def _has_moved(self, upload: Upload) -> bool:
        """Whether the client moved the file from the message that had it last time to the latest message."""
        if self._start and any(u.digest == upload.digest for u in self._exchanges[self._start - 1].uploads):
            return False
        if self._newest is None:
            return all(u.digest != upload.digest for e in self._exchanges[:-1] for u in e.uploads)
        earlier_ids = [id for digest, id in self._last_message if digest == upload.digest]
        if upload.id and earlier_ids and all(earlier_ids):
            return upload.id in earlier_ids
        return 0 < sum(u.digest == upload.digest for u in self._exchanges[-1].uploads) <= len(earlier_ids)
