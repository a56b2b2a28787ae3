"""Brings the user's files into a session. What the workspace has no room for is mounted read-only."""

from collections.abc import Mapping
from pathlib import Path

from codeact.backends.limits import MAX_FILES, spell_size
from codeact.errors import FileError
from codeact.runtime import sources
from codeact.runtime.manifest import compare
from codeact.runtime.sources import Paths, Source
from codeact.text import listed
from codeact.values import Value
from codeact.workspace.copying import copy
from codeact.workspace.workspace import Workspace

# The rest of the workspace is left for what the cells make.
_SHARE = 0.75
_MAX_MOUNTED = 64


class _Oversized(Value):
    files: dict[str, Path] = {}


def oversized(workspace: Workspace) -> dict[str, Path]:
    """The files that are mounted for their size, and still exist."""
    stored = workspace.log.slot("oversized", _Oversized) or _Oversized()
    return {name: path for name, path in stored.files.items() if path.is_file()}


def add(workspace: Workspace, paths: Paths) -> list[str]:
    """Copy files in as inputs. Returns where each now is, as a cell would name it."""
    found = sources.gather(paths, workspace.note_once)
    mounted = _mount_excess(workspace, found)
    for path in mounted:
        with sources.reading(found[path].place):
            pass
    image = workspace.spec.image
    arrivals = {
        path: copy(source, workspace.blobs, image) for path, source in found.items() if path not in mounted
    }
    if arrivals:
        workspace.add_inputs(
            arrivals, workspace.folder.attached(arrivals) if workspace.folder else {}, arrivals.keys()
        )
    return [f"/data/{path}" if path in mounted else path for path in found if not found[path].is_directory]


def pull(workspace: Workspace) -> str | None:
    """Take in what changed in the session's folder. Returns a sentence on it, if any content did."""
    if not (folder := workspace.folder):
        return None
    workspace.write_back()
    before = workspace.listing.files
    with folder.locked():
        scanned = folder.scan()
        for path in _mount_excess(workspace, scanned.found):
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
    taken = [f"{c.path} ({c.kind})" for c in compare(before, workspace.listing.files) if c.path in rewritten]
    return f"The user changed files in the folder: {listed(taken)}." if taken else None


def _mount_excess(workspace: Workspace, found: Mapping[str, Source]) -> set[str]:
    sizes = {
        path: sum(status.st_size for _, status in source.parts().values())
        for path, source in found.items()
        if not source.is_directory
    }
    present, capacity = workspace.listing.files, workspace.spec.limits.workspace_bytes
    room = capacity * _SHARE - sum(entry.size for path, entry in present.items() if path not in sizes)
    excess = set()
    # What is in the workspace stays there if it can; of the rest, the smallest go in first.
    for path in sorted(sizes, key=lambda path: (path not in present, sizes[path])):
        spare = capacity * (1 - _SHARE) if path in present else 0
        if sizes[path] <= room + spare:
            room -= sizes[path]
        else:
            excess.add(path)
    if len(excess) > _MAX_MOUNTED or len(present.keys() | found.keys()) > MAX_FILES * _SHARE:
        raise FileError(
            f"{len(sizes):,} files of {spell_size(sum(sizes.values()))} are too much for the workspace. "
            "Give fewer, raise the disk limit, or mount their folder read-only."
        )
    earlier = oversized(workspace)
    now = {path: place for path, place in earlier.items() if path not in sizes} | {
        path + suffix: sources.mountable(Path(f"{found[path].place}{suffix}"))
        for path in excess
        for suffix in ("", *found[path].logs)
    }
    if now != earlier:
        workspace.log.set_slot("oversized", _Oversized(files=now))
    workspace.remount(now)
    return excess
