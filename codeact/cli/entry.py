"""Runs a command, and turns whatever goes wrong into a line or two and an exit status."""

import io
import os
import sys
import warnings
from typing import NoReturn

import typer

from codeact.cli import exit_codes
from codeact.cli.app import app
from codeact.errors import CodeActError, UsageError
from codeact.platforms import refuse_windows
from codeact.text import one_line, visible


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {one_line(str(message))}\n"
    sys.exit(_run(sys.argv[1:] or ["--help"]))


def _run(arguments: list[str]) -> int:
    try:
        refuse_windows()
        status = typer.main.get_command(app).main(arguments, prog_name="codeact", standalone_mode=False)
    except (KeyboardInterrupt, typer.Abort):
        return exit_codes.INTERRUPTED
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "codeact")
        return _fail(f"{error.format_message()}\nSee `{command} --help`.", error.exit_code)
    except CodeActError as error:
        return _fail(explain(error), exit_codes.USAGE if isinstance(error, UsageError) else exit_codes.FAILED)
    except Exception as error:
        if os.environ.get("CODEACT_DEBUG"):
            raise
        return _fail(
            f"{type(error).__name__}: {one_line(str(error)[:500])}\n"
            "That was not expected. CODEACT_DEBUG=1 shows where it happened.",
            exit_codes.FAILED,
        )
    return status if isinstance(status, int) else exit_codes.DONE


def explain(error: Exception) -> str:
    return "\n".join([str(error), *getattr(error, "__notes__", ())])


def _fail(message: str, status: int) -> int:
    print(f"Error: {visible(message)}", file=sys.stderr)
    return status
