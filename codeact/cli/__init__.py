"""The command line. A command imports what it needs when it runs, so that starting stays quick."""

from typing import NoReturn

from codeact.cli.fast_imports import fast_imports

__all__ = ["main"]


def main() -> NoReturn:
    """Run the command line, and exit with its status."""
    with fast_imports():
        from codeact.cli import app

    app.main()
