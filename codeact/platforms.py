"""The operating systems that codeact runs on."""

import sys

from codeact.errors import UsageError


def refuse_windows() -> None:
    """Call this before importing what needs `fcntl`, `termios` or `fork`."""
    if sys.platform == "win32":
        raise UsageError("codeact does not run on native Windows: use it inside WSL2 (`wsl --install`).")
