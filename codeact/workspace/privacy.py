"""Keeps a private file private when a cell replaces, moves or copies it."""

from collections.abc import Mapping

from codeact.runtime.manifest import FILE_MODE, Entry, Tree, parents

_GROUP, _OTHERS = 0o070, 0o007


def closed_to(tree: Mapping[str, Entry], path: str) -> int:
    """A mask with the permission bits of the group and of others, for whichever of the two cannot read the path."""
    permissions = [
        tree[path].mode & 0o444,
        *(tree[folder].mode & 0o111 for folder in parents([path]) if folder in tree),
    ]
    return sum(people for people in (_GROUP, _OTHERS) if not all(bits & people for bits in permissions))


def kept_private(before: Tree, after: Tree) -> Tree:
    """The files of `after` that need corrected permissions, with those permissions.

    A file whose permissions changed but whose content did not is left as it is.
    """
    written = {p: e for p, e in after.items() if not e.directory and not e.same_content(before.get(p))}
    closed_by_content: dict[tuple[str, ...], int] = {}
    # Access that the original's own permissions denied is denied on a copy too, even if the copy's folder already
    # blocks it.
    denied_by_content: dict[tuple[str, ...], int] = {}
    contents = {entry.chunks for entry in written.values() if entry.chunks}
    for path, entry in before.items() if contents else ():
        if (chunks := entry.chunks) in contents:
            closed_by_content[chunks] = closed_by_content.get(chunks, 0o077) & closed_to(before, path)
            denied_by_content[chunks] = denied_by_content.get(chunks, 0o077) & closed_to({path: entry}, path)
    corrected = {}
    for path, entry in written.items():
        mode, closed = entry.mode, closed_by_content.get(entry.chunks, 0)
        if (earlier := before.get(path)) and not earlier.directory:
            closed |= closed_to(before, path)
            # Many libraries save by renaming a new file over the old one.
            if mode == FILE_MODE:
                mode = mode & 0o700 | earlier.mode & 0o066
        mode &= ~denied_by_content.get(entry.chunks, 0)
        mode &= ~(closed & ~closed_to({**_parent_entries(after, path), path: entry.with_mode(mode)}, path))
        if mode != entry.mode:
            corrected[path] = entry.with_mode(mode)
    return corrected


def _parent_entries(tree: Tree, path: str) -> Tree:
    return {folder: tree[folder] for folder in parents([path]) if folder in tree}
