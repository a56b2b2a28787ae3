"""Reports how far the kernel has read through a large mounted file, using Linux's count of bytes read."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from sandbox.frames import Frame

SECONDS = 0.5
_LARGE_BYTES = 200 << 20
# The count includes other files too, so a new pass over the file is assumed only after this fraction of its size.
_SLACK = 0.01


class ReadProgress:
    """Watches the kernel with this process id while it runs one cell."""

    def __init__(self, pid: int) -> None:
        self._proc, self._looked = Path(f"/proc/{pid}"), time.monotonic()
        self._before = self._bytes_read()

    def report(self) -> Frame | None:
        """The open large file, and the fraction of it that has been read in the current pass.

        Returns `None` if no such file is open, or if the last check was less than `SECONDS` ago.
        """
        if time.monotonic() - self._looked < SECONDS:
            return None
        self._looked = time.monotonic()
        with suppress(OSError):
            for link in (self._proc / "fd").iterdir():
                path = os.readlink(link)
                if path.startswith("/data/") and (size := os.path.getsize(path)) > _LARGE_BYTES:
                    passes = (self._bytes_read() - self._before) / size
                    share = min((passes - _SLACK) % 1 + _SLACK, 1)
                    return {"path": path[:200], "share": share} if passes > _SLACK else None
        return None

    def _bytes_read(self) -> int:
        with suppress(OSError, TypeError):
            return int(re.search(r"rchar: (\d+)", (self._proc / "io").read_text())[1])  # type: ignore[index]
        return 0
