"""`Snapshot`: a sandbox's files and variables at one moment."""

from typing import Annotated

from pydantic import Field, PrivateAttr, StringConstraints

from codeact.messages import Text
from codeact.runtime.blobs import Blobs, ScratchBlobs
from codeact.runtime.container_text import AtMost
from codeact.runtime.manifest import Digest, Entry
from codeact.values import Value

_Name = Annotated[str, StringConstraints(max_length=4096)]
_Description = Annotated[Text, AtMost(4096)]


class Namespace(Value):
    """The saved variables. The host stores them as opaque chunks, and never unpickles them.

    `variables` briefly describes each saved variable. `skipped` gives the reason for each one that was not
    saved.
    """

    index: tuple[Digest, ...] = ()
    chunks: tuple[Digest, ...] = ()
    variables: dict[_Name, _Description] = {}
    skipped: dict[_Name, _Description] = {}
    directory: _Name = "/workspace"


class Snapshot(Value):
    """A sandbox's files and variables at one moment.

    `left_out` names links and special files, which never leave the container. `notes` report the files that
    were left out, renamed or written outside the workspace since the previous snapshot.
    """

    files: dict[str, Entry] = Field({}, repr=False)
    namespace: Namespace = Field(Namespace(), repr=False)
    left_out: list[Text] = []
    notes: list[Text] = []
    _blobs: Blobs = PrivateAttr(default_factory=ScratchBlobs)

    @property
    def skipped(self) -> list[str]:
        """The variables that could not be saved."""
        return sorted(self.namespace.skipped)


def chunk_store(snapshot: Snapshot) -> Blobs:
    """The store that holds the snapshot's chunks."""
    return snapshot._blobs


def stored_in(snapshot: Snapshot, blobs: Blobs) -> Snapshot:
    """Record which store holds the snapshot's chunks, and return the snapshot."""
    snapshot._blobs = blobs
    return snapshot
