"""Writes a stored session's report or notebook, and checks the names of exported files."""

from pathlib import Path

from codeact.analyst.reports.building import FORMATS, report_bytes
from codeact.errors import UsageError
from codeact.messages import Message
from codeact.outputs.output_file import OutputFile
from codeact.runtime.sources import PathLike
from codeact.session.stored import StoredSession


def report_of(session: StoredSession, suffix: str) -> bytes:
    """The session's report, as ".html", ".docx" or ".xlsx"."""
    return report_bytes(session.log, suffix)


def write_report(session: StoredSession, path: PathLike, overwrite: bool) -> Path:
    """Write a report in the format that the suffix names, and return its path."""
    suffix = check_report_name(path)
    return session.output_file(path, overwrite).write([report_of(session, suffix)])


def check_report_name(path: PathLike) -> str:
    """Return the name's suffix. Raises `UsageError` if no kind of report has that suffix."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise UsageError(
            Message("A report's name ends in .html, .docx or .xlsx, unlike {name}.", name=Path(path).name)
        )
    return suffix


def write_export(session: StoredSession, path: PathLike, overwrite: bool) -> Path:
    """Write a notebook or a report, depending on the suffix, and return its path."""
    from codeact.session.notebook import write_notebook

    if (suffix := Path(path).suffix.lower()) not in (".ipynb", *FORMATS):
        raise UsageError(
            Message(
                "An export's name ends in .ipynb, .html, .docx or .xlsx, unlike {name}.", name=Path(path).name
            )
        )
    return (write_notebook if suffix == ".ipynb" else write_report)(session, path, overwrite)


def recipe_file(session: StoredSession, path: PathLike, overwrite: bool) -> OutputFile:
    """The file to write a recipe to. Raises if the name cannot be used."""
    if Path(path).suffix.lower() in (".csv", ".xls", ".xlsx", ".docx", ".pdf", ".html", ".ipynb"):
        raise UsageError(
            Message("A recipe is a Python file. End its name in .py, unlike {name}.", name=Path(path).name)
        )
    return session.output_file(path, overwrite)
