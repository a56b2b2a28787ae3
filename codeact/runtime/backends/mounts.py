"""Detects whether a mounted file or folder has changed. It calls `stat` once per file, and reads none of them."""

import hashlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from codeact.values import Value

#: A folder with more files than this has only one stamp for all of them.
MAX_LISTED = 1000
_SECOND = 1_000_000_000
# File times have a limited resolution: a few milliseconds, or up to two seconds on file systems that store whole
# seconds.
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND


class MountScan(Value):
    """What a mount held at one moment. A stamp is a hash that changes whenever the file or folder changes.

    `files` has the stamp of each file in a folder, or is `None` for a single file and for a folder that cannot
    be listed here. `changed_at` is when anything in the mount last changed.
    """

    stamp: str
    inode: int
    files: dict[str, str] | None = None
    changed_at: float = 0


def scan_mount(root: Path, store: Path) -> MountScan | None:
    """Scan a mount, or return `None` if it is gone. Codeact's own `store` is left out, since it always changes."""
    try:
        top = root.stat()
    except OSError:
        return None
    is_folder = stat.S_ISDIR(top.st_mode)
    files: dict[str, str] | None = {} if is_folder else None
    whole, latest = hashlib.sha256(str(top.st_ino).encode()), top.st_ctime_ns
    for name, status in _walk(root, str(store.resolve())) if is_folder else [("", top)]:
        latest = max(latest, status.st_ctime_ns)
        if stat.S_ISDIR(status.st_mode):
            whole.update(os.fsencode(name) + b"/\0")
            continue
        # Include ctime, because a program can restore a file's size and modification time but not its ctime.
        stamp = b"%d %d %d %d" % (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        whole.update(os.fsencode(name) + b"\0" + stamp + b"\0")
        if files is not None and len(files) < MAX_LISTED and name.isprintable():
            files[name] = hashlib.sha256(stamp).hexdigest()[:16]
        else:
            files = None
    # A second write within the same tick would leave the times unchanged, so wait until the tick is over.
    tick = _FINE_TICK if latest % _SECOND else _COARSE_TICK
    if 0 < (left := latest + tick - time.time_ns()) <= tick:
        time.sleep(left / _SECOND)
    return MountScan(stamp=whole.hexdigest()[:32], inode=top.st_ino, files=files, changed_at=latest / _SECOND)


def _walk(root: Path, store: str) -> Iterator[tuple[str, os.stat_result]]:
    """Each file and folder under `root`, in a fixed order.

    A link has its target's status, but is not descended into.
    """
    pending = [(str(root), "")]
    while pending:
        folder, prefix = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            # Cells cannot list it either.
            continue
        for entry in entries:
            if entry.path == store or _is_left_by_a_reader(entry.name):
                continue
            try:
                yield prefix + entry.name, entry.stat()
            except OSError:
                continue
            if entry.is_dir(follow_symlinks=False):
                pending.append((entry.path, f"{prefix}{entry.name}/"))


def _is_left_by_a_reader(name: str) -> bool:
    """Finder, Office and SQLite write these files when they only look at the data."""
    return name == ".DS_Store" or name.startswith(("~$", ".~lock.")) or name.endswith("-shm")
