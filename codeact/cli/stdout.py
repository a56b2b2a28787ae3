"""Keeps stdout for a command's results, so that nothing a host tool prints gets mixed into them."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TextIO

_reserved: list[TextIO] = []


def result_stream() -> TextIO:
    """The stream for a command's results, which is the stdout that the command was started with."""
    return _reserved[-1] if _reserved else sys.stdout


@contextmanager
def reserved_for_results() -> Iterator[None]:
    """Within the block, only `result_stream` reaches stdout. Anything else written to stdout goes to stderr.

    The file descriptor is redirected as well as `sys.stdout`, because a tool may start a program that prints.
    """
    original = sys.stdout
    with ExitStack() as stack:
        # Python sets a stream to None if the shell has closed it.
        if original and sys.stderr:
            original.flush()
            number = original.fileno()
            results = stack.enter_context(
                open(os.dup(number), "w", encoding=original.encoding, errors=original.errors)
            )
            stack.callback(os.dup2, results.fileno(), number)
            os.dup2(sys.stderr.fileno(), number)
            stack.callback(original.flush)
            stack.enter_context(redirect_stdout(sys.stderr))
            _reserved.append(results)
            stack.callback(_reserved.pop)
        yield
