"""Brings the user's files into a session. What the workspace has no room for is mounted read-only."""

from collections.abc import Mapping
from pathlib import Path

from codeact.container import sources
from codeact.container.blobs import put_file
from codeact.container.limits import spell_size
from codeact.container.sources import Paths
from codeact.container.tree import MAX_FILES, Entry, compare
from codeact.errors import FileError
from codeact.guard.workbench import Workbench
from codeact.text import listed
from codeact.values import Value

# The rest of the workspace is left for what the cells make.
_SHARE = 0.75
_MAX_MOUNTED = 64


class _Oversized(Value):
    files: dict[str, Path] = {}


def oversized(bench: Workbench) -> dict[str, Path]:
    """The files that are mounted for their size, and still exist."""
    stored = bench.log.slot("oversized", _Oversized) or _Oversized()
    return {name: path for name, path in stored.files.items() if path.is_file()}


def add(bench: Workbench, paths: Paths) -> list[str]:
    """Returns where each file now is, as a cell would name it."""
    found = sources.gather(paths)
    sizes = {}
    for path, source in found.items():
        with sources.reading(source):
            sizes[path] = source.stat().st_size
    mounted = _mount_excess(bench, sizes, found)
    arrivals: dict[str, Entry] = {}
    for path in found.keys() - mounted:
        with sources.reading(found[path]) as file:
            arrivals[path] = put_file(bench.blobs, file)
    if arrivals:
        if bench.folder:
            bench.folder.attach(arrivals)
        bench.take_in(arrivals)
    return [f"/data/{path}" if path in mounted else path for path in found]


def pull(bench: Workbench) -> str | None:
    """Take in what changed in the session's folder. Returns a sentence on it, if anything did."""
    if not (folder := bench.folder):
        return None
    bench.write_back()
    found, before = folder.scan(), bench.listing.files
    sizes = {path: status.st_size for path, status in found.items()}
    mounted = _mount_excess(bench, sizes, {path: folder.root / path for path in found})
    changes, notes = folder.pull({path: status for path, status in found.items() if path not in mounted})
    bench.notes += notes
    if not changes:
        folder.save()
        return None
    bench.take_in(changes)
    taken = [f"{change.path} ({change.kind})" for change in compare(before, bench.listing.files)]
    return f"The user changed files in the folder: {listed(taken)}." if taken else None


def _mount_excess(bench: Workbench, sizes: Mapping[str, int], places: Mapping[str, Path]) -> set[str]:
    present, capacity = bench.listing.files, bench.equipment.limits.workspace_bytes
    room = capacity * _SHARE - sum(entry.size for path, entry in present.items() if path not in sizes)
    excess = set()
    # What is in the workspace stays there if it can; of the rest, the smallest go in first.
    for path in sorted(sizes, key=lambda path: (path not in present, sizes[path])):
        spare = capacity * (1 - _SHARE) if path in present else 0
        if sizes[path] <= room + spare:
            room -= sizes[path]
        else:
            excess.add(path)
    if len(excess) > _MAX_MOUNTED or len(present.keys() | sizes.keys()) > MAX_FILES * _SHARE:
        raise FileError(
            f"{len(sizes):,} files of {spell_size(sum(sizes.values()))} are too much for the workspace. "
            "Give fewer, raise the disk limit, or mount their folder read-only."
        )
    earlier = oversized(bench)
    now = {path: place for path, place in earlier.items() if path not in sizes} | {
        p: places[p] for p in excess
    }
    if now != earlier:
        bench.log.set_slot("oversized", _Oversized(files=now))
    bench.remount(now)
    return excess
