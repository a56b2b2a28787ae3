"""Explains failures that were caused by a full disk, or by temporary files that used up the memory."""

import errno
import os
import shutil

_MB = 1 << 20
_TEMPORARY = ("/tmp", "/dev/shm")
_MOST_CAUSES = 10
_NO_SPACE = (errno.ENOSPC, errno.EFBIG)


def ran_out(error: BaseException | None) -> bool:
    """Whether the error or one of its causes is a lack of disk space.

    The text is checked too, because an error from a worker process arrives only as text.
    """
    for _ in range(_MOST_CAUSES):
        if error is None:
            break
        if isinstance(error, OSError) and error.errno in _NO_SPACE:
            return True
        if any(os.strerror(number) in str(error) for number in _NO_SPACE):
            return True
        error = error.__cause__ or error.__context__
    return False


def usage() -> str:
    """How much each writable folder holds, and can hold."""
    folders = {folder: shutil.disk_usage(folder) for folder in ("/workspace", *_TEMPORARY)}
    return ", ".join(f"{name} {size.used // _MB} of {size.total // _MB} MB" for name, size in folders.items())


def temporary_megabytes() -> int:
    """How much memory temporary files and shared memory take."""
    return sum(shutil.disk_usage(folder).used for folder in _TEMPORARY) // _MB


def full_folder() -> str | None:
    """The writable folder that has less than 1 MB free, if there is one."""
    return next((name for name in (*_TEMPORARY, "/workspace") if shutil.disk_usage(name).free < _MB), None)
