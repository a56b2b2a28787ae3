"""Changes many files in a folder atomically: either all the changes are made, or none.

Every new file is first written to a hidden directory, which is called staging. Renames then put the new files
in place, and move the old ones to the hidden directory. The steps are written to a journal beforehand, so they
can be rolled back after a failure or a crash.
"""

import errno
import json
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from codeact.messages import Message
from codeact.store.folder_records import SwitchJournal
from codeact.workspace.host_files import HostFolder, name_beside


class ChangedMeanwhile(OSError):
    """Another program changed or opened a file between the planning and the switch."""

    def __init__(self) -> None:
        super().__init__(errno.EAGAIN, Message("another program keeps changing it"))


@dataclass
class Step:
    """One change to a path.

    `spare` is the base name, in a hidden directory, of the staged file and the displaced one.
    """

    action: Literal["write", "remove", "make directory", "set mode"]
    path: str
    spare: str = ""
    #: The stamp of the file that is to be replaced or removed.
    expected: list[int] | None = None
    #: The stamp of the new file, once it is staged.
    written: list[int] | None = None
    old_mode: int = 0

    @property
    def staged(self) -> str:
        return f"{self.spare}.new"

    @property
    def displaced(self) -> str:
        return f"{self.spare}.old"


#: A step, and the function that writes its staged file, creates its directory or sets its mode.
Planned = tuple[Step, Callable[[], object]]


def stamp(status: os.stat_result | None) -> list[int] | None:
    """A file's size and time, to detect writes. The inode is left out, because some file systems renumber inodes."""
    return status and [status.st_size, status.st_mtime_ns]


def switch(
    host: HostFolder,
    journal: SwitchJournal,
    planned: list[Planned],
    verify: Callable[[], object],
    commit: Callable[[], object],
) -> None:
    """Take the steps. `verify` is called after the staging, and `commit` in the transaction that ends the switch."""
    steps = [step for step, _ in planned]
    journal.write(_dump(steps))
    try:
        for folder in _hidden_directories(steps):
            with _naming(posixpath.dirname(folder) or "."):
                host.make_directory(folder, 0o700)
        for step, work in planned:
            if step.action == "write":
                with _naming(step.path):
                    work()
                    step.written = stamp(host.status(step.staged))
        journal.write(_dump(steps))
        verify()
        for step, work in planned:
            with _naming(step.path):
                _take(host, step, work)
        for folder in {posixpath.dirname(step.path) for step in steps}:
            host.flush(folder)
        with journal.database.transaction(durable=True):
            commit()
            journal.mark_done()
    finally:
        recover(HostFolder(host.root), journal)


def recover(host: HostFolder, journal: SwitchJournal) -> None:
    """Roll back the switch in the journal unless it finished, and remove its hidden directories."""
    if not (found := journal.read()):
        return
    steps, done = [Step(**step) for step in json.loads(found[0])], found[1]
    # If staging did not finish, none of the user's files was touched, so there is nothing to roll back.
    if not done and all(step.written for step in steps if step.action == "write"):
        for step in reversed(steps):
            with _naming(step.path):
                _roll_back(host, step)
    for step in steps:
        for leftover in (step.staged, step.displaced) if step.spare else ():
            with suppress(FileNotFoundError, NotADirectoryError):
                host.remove(leftover)
    for folder in _hidden_directories(steps):
        with suppress(OSError):
            host.remove(folder)
    journal.clear()


def _take(host: HostFolder, step: Step, work: Callable[[], object]) -> None:
    if step.action in ("make directory", "set mode"):
        work()
    elif step.action == "write" and not step.expected:
        host.publish(step.staged, step.path)
    elif step.expected and stamp(host.status(step.path)) != step.expected:
        raise ChangedMeanwhile
    elif step.action == "write":
        # Keep the old file with a hard link if possible, so that the path never disappears.
        if not host.link(step.path, step.displaced):
            host.rename(step.path, step.displaced)
        host.rename(step.staged, step.path)
    else:
        host.rename(step.path, step.displaced)
        if not step.expected and os.listdir(host.root / step.displaced):
            raise ChangedMeanwhile


def _roll_back(host: HostFolder, step: Step) -> None:
    """Roll back one step.

    This looks at the disk, so it works whether the step was finished, begun or never reached.
    """
    there, (folder, name) = host.status(step.path), posixpath.split(step.path)
    if step.action == "make directory":
        if there and stat.S_ISDIR(there.st_mode):
            with suppress(OSError):
                host.remove(step.path)
    elif step.action == "set mode":
        if there and stat.S_ISDIR(there.st_mode):
            host.set_directory_mode(step.path, step.old_mode)
    elif step.action == "write":
        # If the user has edited the new file since the crash, it is theirs and must be kept.
        staged = host.status(step.staged)
        ours = there and stamp(there) == step.written and (not staged or os.path.samestat(staged, there))
        if host.status(step.displaced) and (ours or not there):
            _put_back(host, step, step.path)
        # On a file system that ignores case, `there` may be the original of a file that was being renamed, so check
        # the exact name.
        elif ours and not step.expected and name in host.names(folder):
            host.remove(step.path)
    elif host.status(step.displaced):
        _put_back(host, step, name_beside(step.path, host.status) if there else step.path)


def _put_back(host: HostFolder, step: Step, path: str) -> None:
    try:
        host.rename(step.displaced, path)
    except (FileNotFoundError, NotADirectoryError):
        # The file's folder was deleted after the crash, so put the file in the nearest folder that lasts.
        nearest = posixpath.dirname(posixpath.dirname(step.spare))
        host.rename(
            step.displaced, name_beside(posixpath.join(nearest, posixpath.basename(path)), host.status)
        )


def _hidden_directories(steps: list[Step]) -> set[str]:
    return {posixpath.dirname(step.spare) for step in steps if step.spare}


def _dump(steps: list[Step]) -> str:
    return json.dumps([vars(step) for step in steps])


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """Make an error name the user's file instead of a hidden temporary one."""
    try:
        yield
    except OSError as error:
        error.filename = path
        raise
