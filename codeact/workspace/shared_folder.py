"""Keeps a session's copies of a folder that many people share up to date. Nothing is ever written back."""

import time
from collections.abc import Collection
from typing import NamedTuple

from codeact.errors import FileError
from codeact.file_names import spare_name
from codeact.messages import Message, joined
from codeact.runtime import sources
from codeact.runtime.blobs import digest_of
from codeact.runtime.manifest import Entry, Tree, files_of, parents
from codeact.runtime.sources import PathLike, Source
from codeact.text import listed, one_line
from codeact.values import Value
from codeact.workspace import inputs
from codeact.workspace.copying import copy
from codeact.workspace.versions import written_by_a_cell
from codeact.workspace.workspace import Workspace

SLOT = "shared folder"
# Some file systems store times in steps of two seconds, so a file newer than this can change without its time
# changing.
_SETTLED_NANOSECONDS = 2_000_000_000


class _Seen(Value):
    """A file as it was last seen in the shared folder.

    `shadowed` means that the session uses an upload of that name.
    """

    stamp: str = ""
    content: str = ""
    shadowed: bool = False


class _Records(Value):
    files: dict[str, _Seen] = {}


class Pulled(NamedTuple):
    """A sentence for the model on what changed, if anything did, and what the person should know."""

    change: str
    notes: list[str]


def shadow(workspace: Workspace, paths: Collection[str]) -> None:
    """Record that the person has put files of their own at these paths."""
    if records := workspace.log.slot(SLOT, _Records):
        own = {
            p: seen.model_copy(update={"shadowed": True}) for p, seen in records.files.items() if p in paths
        }
        workspace.log.set_slot(SLOT, _Records(files=records.files | own))


def pull(workspace: Workspace, root: PathLike) -> Pulled:
    """Bring in what was added, changed or removed under `root`, leaving out hidden files and links."""
    scanned = sources.scan(sources.existing(root), hidden=False)
    found = {path: source for path, source in scanned.found.items() if not source.is_directory}
    scanned.skipped = {path: why for path, why in scanned.skipped.items() if path not in scanned.links}
    files, earlier = workspace.listing.files, _records(workspace, found)
    mounted = inputs.mount_excess(workspace, found, forget=inputs.oversized(workspace).keys() - found.keys())
    own = set(workspace.listing.inputs)
    records, arrivals, notes = dict[str, _Seen](), Tree(), list[str]()
    for path in sorted(found.keys() - mounted):
        seen, stamp = earlier.get(path), _stamp(found[path])
        shadowed = (not seen or seen.shadowed) and path in own
        if seen and stamp and seen.stamp == stamp and seen.shadowed == shadowed:
            records[path] = seen
            continue
        try:
            entry = copy(found[path], workspace.blobs, workspace.spec.image)
        except FileError:
            scanned.skipped[path] = Message("it could not be read")
            continue
        records[path] = _Seen(stamp=stamp, content=_content(entry), shadowed=shadowed)
        is_new = not seen or seen.content != _content(entry) or seen.shadowed != shadowed
        if is_new and not entry.same_content(files.get(path)):
            if shadowed:
                notes.append(
                    Message(
                        "The shared folder has another {path}, but this session uses your upload.",
                        path=one_line(path),
                    )
                )
            else:
                arrivals[path] = entry
    gone = [path for path, seen in earlier.items() if path not in records and not seen.shadowed]
    removed = [path for path in gone if path in files and not files[path].directory]
    changes: dict[str, Entry | None] = {**dict.fromkeys(removed), **arrivals}
    for path, name in _names_for_own_files(files, changes, earlier, found.keys()).items():
        changes[name] = files[path]
        notes.append(
            Message(
                "{path} was changed or removed in the shared folder. This session's own version is kept "
                "as {name}.",
                path=one_line(path),
                name=one_line(name),
            )
        )
    staying = parents(files_of(files).keys() - set(removed) | {p for p, entry in changes.items() if entry})
    changes |= dict.fromkeys(parents(removed) - staying - changes.keys())
    if changes:
        workspace.add_inputs(changes, {}, arrivals.keys())
    workspace.log.set_slot(SLOT, _Records(files=records))
    changed = [*arrivals, *(f"/data/{path}" for path in removed if path in mounted)]
    missing = [path for path in removed if path not in mounted]
    sentences = []
    if changed:
        sentences.append(Message("These files are new or have changed: {paths}.", paths=listed(changed)))
    if missing:
        sentences.append(
            Message("These files are gone, so do not use their data: {paths}.", paths=listed(missing))
        )
    return Pulled(joined(sentences), notes + scanned.notes(workspace.is_news))


def _records(workspace: Workspace, found: Collection[str]) -> dict[str, _Seen]:
    """The stored records. For a session from an older store, which has none, they are derived from its inputs."""
    if records := workspace.log.slot(SLOT, _Records):
        return records.files
    # Uploads are never in a subfolder. A top-level file may be an upload or a copy, so it is not assumed to be a
    # copy.
    files = workspace.listing.files
    return {
        path: _Seen(
            content=_content(files[path]) if "/" in path and not written_by_a_cell(workspace, path) else ""
        )
        for path in workspace.listing.inputs
        if "/" in path or path in found
    }


def _names_for_own_files(
    files: Tree, changes: Collection[str], earlier: dict[str, _Seen], served: Collection[str]
) -> dict[str, str]:
    """A new name for each file that the changes would replace or remove, unless it is a plain copy of the folder's."""
    names: dict[str, str] = {}
    folders = parents(changes)
    for path, entry in files_of(files).items():
        is_inside = any(parent in changes for parent in parents([path]))
        is_copy = (seen := earlier.get(path)) and not seen.shadowed and seen.content == _content(entry)
        if (path in changes or path in folders or is_inside) and not is_copy:
            wanted = path.rpartition("/")[2] if is_inside else path
            names[path] = spare_name(wanted, {*files, *served, *names.values()})
    return names


def _stamp(source: Source) -> str:
    """A value that changes whenever the file does, even if its time is reset. It is empty if the file is too new."""
    statuses = [status for _, status in source.parts().values()]
    if any(abs(time.time_ns() - status.st_ctime_ns) < _SETTLED_NANOSECONDS for status in statuses):
        return ""
    return ascii([(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses])


def _content(entry: Entry) -> str:
    return digest_of("".join(entry.chunks).encode())
