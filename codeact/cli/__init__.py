"""The command line. A command imports what it needs when it runs, so that starting stays quick."""

from codeact.cli.app import main

__all__ = ["main"]
