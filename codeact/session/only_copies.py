"""Finds the files that would be lost if a session were deleted."""

from codeact.messages import Message
from codeact.modes.tasks.config import SessionConfig
from codeact.runtime.manifest import files_of
from codeact.store.folder_records import FolderRecords
from codeact.store.log import Log
from codeact.store.states import Outcome, head_listing
from codeact.text import listed
from codeact.values import Value
from codeact.workspace.folder import pending_paths


class OnlyCopies(Value):
    """The paths of which a session may hold the only copy."""

    #: Files that could not be written to the session's folder.
    undelivered: list[str] = []
    #: Files that cells made or changed, and that no folder received. The user may have saved them.
    made: list[str] = []
    #: The user's files that cells changed or deleted in the folder, as they were before.
    originals: list[str] = []

    def sentences(self) -> list[str]:
        """A warning for each kind of file that the session holds."""
        undelivered, made, originals = map(listed, (self.undelivered, self.made, self.originals))
        warnings = (
            undelivered
            and Message(
                "It holds the only copy of these, which never reached its folder: {paths}.", paths=undelivered
            ),
            made and Message("Unless you saved them, it holds the only copy of these: {paths}.", paths=made),
            originals
            and Message("It holds the only copy of the earlier versions of these: {paths}.", paths=originals),
        )
        return list(filter(None, warnings))


def only_copies(log: Log) -> OnlyCopies:
    """The files of which this session may hold the only copy."""
    if not log.head() or not (setup := log.slot("setup", SessionConfig)):
        return OnlyCopies()
    listing = head_listing(log)
    files = files_of(listing.files)
    first_change: dict[str, str] = {}
    for outcome in log.entries("outcome", Outcome):
        for change in outcome.cell.changes if outcome.cell else ():
            first_change.setdefault(change.path, change.kind)
    if not setup.folder:
        return OnlyCopies(made=[path for path in files if path in first_change])
    pending = pending_paths(FolderRecords(log.database, log.session).load(), listing.files)
    return OnlyCopies(
        undelivered=[path for path in pending if path in files],
        made=[] if setup.folder.is_dir() else list(files),
        originals=sorted(path for path, kind in first_change.items() if kind != "created"),
    )
