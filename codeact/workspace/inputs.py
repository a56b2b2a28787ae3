"""Brings the user's files into a session. Files that do not fit in the workspace are mounted read-only."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from codeact.errors import FileError
from codeact.messages import Message
from codeact.runtime import sources
from codeact.runtime.backends.limits import MAX_FILES, spell_size
from codeact.runtime.cell import describe_change
from codeact.runtime.manifest import compare
from codeact.runtime.sources import Source
from codeact.store.log import Log
from codeact.text import listed
from codeact.values import Value
from codeact.workspace import mounts
from codeact.workspace.copying import copy
from codeact.workspace.workspace import Workspace

# The share of the workspace that inputs may fill. The rest is left for the files that cells write.
_SHARE = 0.75
_MAX_MOUNTED = 64
_TOOL_FOLDER = re.compile("/__[^/]*/")


class _Oversized(Value):
    files: dict[str, Path] = {}


class _Named(Value):
    """The hidden files and folders that the user named explicitly."""

    names: frozenset[str] = frozenset()


def oversized_places(log: Log) -> list[Path]:
    """The host paths of the files that a stored session mounts because they are too large to copy."""
    return list((log.slot("oversized", _Oversized) or _Oversized()).files.values())


def oversized(workspace: Workspace) -> dict[str, Path]:
    """The oversized files that still exist, and the logs of any databases among them, by mount name."""
    stored = workspace.log.slot("oversized", _Oversized) or _Oversized()
    return {
        name + suffix: Path(f"{path}{suffix}")
        for name, path in stored.files.items()
        if path.is_file()
        for suffix in ("", *sources.logs_of(Source(path, path.stat()), Path.is_file))
    }


def without_hidden(workspace: Workspace, paths: Iterable[str]) -> list[str]:
    """The inputs that may be described to a model.

    Hidden files such as `.env` are left out unless the user named them.
    """
    named = {*(workspace.log.slot("named", _Named) or _Named()).names, *workspace.spec.mounts}

    def is_hidden(path: str) -> bool:
        inside = path.removeprefix("/data/")
        given = max((name for name in named if f"{inside}/".startswith(f"{name}/")), key=len, default="")
        # Also leave out folders such as __pycache__ and __MACOSX in a mount, as the profiler does when it walks
        # one.
        return "/." in f"/{inside.removeprefix(given)}" or (
            inside != path and bool(_TOOL_FOLDER.search(inside))
        )

    return [path for path in paths if not is_hidden(path)]


def add(workspace: Workspace, found: Mapping[str, Source]) -> list[str]:
    """Copy files in as inputs. Returns the path by which a cell opens each one."""
    mounted = mount_excess(workspace, found)
    for path in mounted:
        with sources.reading(found[path].place):
            pass
    image = workspace.spec.image
    arrivals = {
        path: copy(source, workspace.blobs, image) for path, source in found.items() if path not in mounted
    }
    if hidden := {path for path in found if path.startswith(".") and "/" not in path}:
        earlier = workspace.log.slot("named", _Named) or _Named()
        workspace.log.set_slot("named", _Named(names=earlier.names | hidden))
    # Remove the old copy of a file that has grown too large and is mounted, or cells would read its old content.
    outgrown = dict.fromkeys(mounted & workspace.listing.users)
    if arrivals or outgrown:
        records = workspace.folder.attached(arrivals) | outgrown if workspace.folder else {}
        workspace.add_inputs(arrivals | outgrown, records, arrivals.keys())
    return [f"/data/{path}" if path in mounted else path for path in found if not found[path].is_directory]


def pull(workspace: Workspace) -> list[str]:
    """Bring in the changes to the session's folder and mounts. Returns notes that describe any changed content."""
    workspace.remount(oversized(workspace))
    return [*filter(None, [_pull_folder(workspace)]), *mounts.take_in(workspace)]


def _pull_folder(workspace: Workspace) -> str | None:
    if not (folder := workspace.folder):
        return None
    workspace.write_back()
    before = workspace.listing.files
    with folder.locked():
        scanned = folder.scan()
        for path in mount_excess(workspace, scanned.found):
            del scanned.found[path]
        changes, records, notes = folder.pull(scanned, before, workspace.spec.image)
    workspace.notes += [*scanned.notes(workspace.is_news), *filter(workspace.is_news, notes)]
    if not changes:
        folder.save(records)
        return None
    rewritten = {
        path for path, entry in changes.items() if not entry or not entry.same_content(before.get(path))
    }
    workspace.add_inputs(changes, records, rewritten)
    taken = [
        describe_change(c.path, c.kind)
        for c in compare(before, workspace.listing.files)
        if c.path in rewritten
    ]
    return (
        Message("The user changed files in the folder: {changes}.", changes=listed(taken)) if taken else None
    )


def mount_excess(workspace: Workspace, found: Mapping[str, Source], forget: Iterable[str] = ()) -> set[str]:
    """Mount the files that the workspace has no room for, and return their paths. Those in `forget` are unmounted."""
    sizes = {
        path: sum(status.st_size for _, status in source.parts().values())
        for path, source in found.items()
        if not source.is_directory
    }
    present, capacity = workspace.listing.files, workspace.spec.limits.workspace_bytes
    room = capacity * _SHARE - sum(entry.size for path, entry in present.items() if path not in sizes)
    excess = set()
    # Files already in the workspace stay there if they fit. Of the others, the smallest go in first.
    for path in sorted(sizes, key=lambda path: (path not in present, sizes[path])):
        spare = capacity * (1 - _SHARE) if path in present else 0
        if sizes[path] <= room + spare:
            room -= sizes[path]
        else:
            excess.add(path)
    if len(excess) > _MAX_MOUNTED or len(present.keys() | found.keys()) > MAX_FILES * _SHARE:
        raise FileError(
            Message(
                "{count:,} files of {size} are too much for the workspace. Give fewer, raise the disk "
                "limit, or mount their folder read-only.",
                count=len(sizes),
                size=spell_size(sum(sizes.values())),
            )
        )
    earlier = oversized(workspace)
    dropped = {*sizes, *forget}
    now = {path: place for path, place in earlier.items() if path not in dropped} | {
        path + suffix: sources.mountable(Path(f"{found[path].place}{suffix}"))
        for path in excess
        for suffix in ("", *found[path].logs)
    }
    if now != earlier:
        workspace.log.set_slot("oversized", _Oversized(files=now))
    workspace.remount(now)
    return excess
