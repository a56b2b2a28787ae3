"""Remembers which files on the host a session has read, so that no output overwrites them."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path

from codeact.modes.tasks.config import SessionConfig, StoredPath, tool_files
from codeact.outputs.output_file import ProtectedFiles
from codeact.runtime.blobs import digest_of
from codeact.runtime.sources import PathLike
from codeact.store.log import Log, dump
from codeact.store.states import head_listing
from codeact.values import Value
from codeact.workspace.inputs import oversized_places


class _Origins(Value):
    """Where each file was on the host, by its path in the workspace. A recipe or a script has the empty path."""

    places: dict[str, StoredPath]


def record(log: Log, places: Mapping[str, PathLike]) -> None:
    """Store where files came from."""
    if places:
        real = {name: Path(os.path.realpath(os.path.expanduser(place))) for name, place in places.items()}
        origins = _Origins(places=real)
        log.append(f"origins {digest_of(dump(origins).encode())}", "origins", origins)


def inputs_of(log: Log, home: Path) -> ProtectedFiles:
    """Every file and folder that the session reads from the host."""
    if not log.head() or not (setup := log.slot("setup", SessionConfig)):
        return ProtectedFiles(home)
    given = head_listing(log).inputs
    known = [item for origins in log.entries("origins", _Origins) for item in origins.places.items()]
    known += [(name, setup.folder / name) for name in given if setup.folder]
    found = {name for name, place in known if os.path.isfile(place)}
    mounts = [*setup.mounts.values(), *oversized_places(log)]
    places: list[PathLike] = [*(place for _, place in known), *mounts, *tool_files(setup.tools.values())]
    # An input's path on the host is unknown if it was uploaded, has been moved, or was stored without a path.
    return ProtectedFiles(home, places, {posixpath.basename(name) for name in given if name not in found})
