"""Copies the user's files into blobs. A database and its logs are merged into one file."""

import time
from contextlib import suppress

from codeact.errors import FileError
from codeact.messages import Message, text_of
from codeact.runtime import databases, sources
from codeact.runtime.backends.limits import MB, Limits
from codeact.runtime.blobs import Blobs, ScratchBlobs, content, open_entry, put_file
from codeact.runtime.managed_sandbox import ManagedSandbox
from codeact.runtime.manifest import DIRECTORY, FILE_MODE, Entry, Tree
from codeact.runtime.sources import Source
from codeact.text import shortened

_TRIES, _RETRY_SECONDS = 20, 0.05
_LOG_HEADER_BYTES = 32
_MERGE = "from sandbox.databases import checkpoint\ncheckpoint('/workspace/database')"


def copy(source: Source, blobs: Blobs, image: str | None) -> Entry:
    """The file's entry, with its content in `blobs`. Logs are merged in a sandbox of `image`."""
    return copy_with_parts(source, blobs, image)[0]


def copy_with_parts(source: Source, blobs: Blobs, image: str | None) -> tuple[Entry, Tree]:
    """Like `copy`, but also returns the entries of the unmerged file and its logs, by suffix."""
    if source.is_directory:
        entry = DIRECTORY.with_status(source.status)
        return entry, {"": entry}
    if not databases.could_be_database(source.status.st_size):
        parts = _read(source, blobs)
        return parts[""], parts
    scratch = ScratchBlobs()
    parts = _read_consistently(source, scratch)
    entry = _merge(source, parts, scratch, image) if len(parts) > 1 else parts[""]
    for chunk in content(scratch, entry):
        blobs.put(chunk)
    return entry, parts


def holds_database(blobs: Blobs, entry: Entry) -> bool:
    return databases.could_be_database(entry.size) and databases.is_database(
        open_entry(blobs, entry).read(databases.HEADER_BYTES)
    )


def _read(source: Source, blobs: Blobs) -> Tree:
    parts = {}
    for suffix, (place, status) in source.parts().items():
        with sources.reading(place) as file:
            parts[suffix] = put_file(blobs, file).with_status(status)
    return parts


def _read_consistently(source: Source, blobs: Blobs) -> Tree:
    """Read a database and its logs, and retry if the copy may be inconsistent.

    A log may safely grow during the read. The copy is unsafe if a log restarts or the database file is written.
    """
    for _ in range(_TRIES):
        try:
            before = _version(source := _refreshed(source))
            parts = _read(source, blobs)
            if before == _version(_refreshed(source)):
                return parts
        except FileError:
            if not source.logs:
                raise
        time.sleep(_RETRY_SECONDS)
    raise FileError(
        Message(
            "Cannot make a consistent copy of {place}: a program keeps writing to it, or its log is unreadable.",
            place=source.place,
        )
    )


def _refreshed(source: Source) -> Source:
    with suppress(OSError):
        source = Source(source.place, source.place.stat())
    return source._replace(logs=sources.logs_of(source, lambda log: log.is_file()))


def _version(source: Source) -> object:
    headers = {}
    for suffix, (place, _) in list(source.parts().items())[1:]:
        with sources.reading(place) as file:
            headers[suffix] = file.read(_LOG_HEADER_BYTES)
    return source.status.st_ino, source.status.st_size, source.status.st_mtime_ns, headers


def _merge(source: Source, parts: Tree, blobs: Blobs, image: str | None) -> Entry:
    disk = 3 * sum(entry.size for entry in parts.values()) + 64 * MB
    with ManagedSandbox(
        limits=Limits(memory=2 * disk + 512 * MB, disk=disk), image=image, blobs=blobs
    ) as box:
        box.place({f"database{suffix}": entry.with_mode(FILE_MODE) for suffix, entry in parts.items()})
        if error := box.run(_MERGE).error:
            raise FileError(
                Message(
                    "Cannot read the database {place} with its log: {error}",
                    place=source.place,
                    error=shortened(text_of(error), 400),
                )
            )
        merged = box.snapshot().files["database"]
    modified = max(entry.modified or 0 for entry in parts.values())
    return merged.model_copy(update={"mode": parts[""].mode, "modified": modified})
