"""Writes a session as a report, or as a Jupyter notebook that runs from top to bottom."""

import re
from pathlib import Path
from typing import Any

import nbformat

from codeact.analyst.reports.building import FORMATS
from codeact.errors import UsageError
from codeact.language import translate
from codeact.messages import Message
from codeact.modes.tasks.events import CellEvent, ResultEvent, TaskEvent
from codeact.outputs.output_file import OutputFile
from codeact.runtime.cell import Cell
from codeact.runtime.sources import PathLike
from codeact.session.stored import StoredSession
from codeact.store.states import Loading

_v4: Any = nbformat.v4
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
# A fenced block, a code span or an escape, which stay as they are; or else what could begin markup.
_MARKUP = re.compile(r"(^```\w*\n[^`]*^```$|(?<!`)`[^`|\n]+`(?!`)|\\.)|[<`]|(?<=!)\[", re.MULTILINE)


def notebook_text(session: StoredSession) -> str:
    """The notebook, as JSON."""
    cells, count, own_code = [], 0, False
    for event in session.history_with_loading():
        if isinstance(event, TaskEvent) and not (own_code := event.own_code):
            cells.append(_markdown("Task", event.text))
        elif isinstance(event, Loading) and event.code:
            count, tag = count + 1, "loading" if event.parameters is None else "parameters"
            cells.append(_v4.new_code_cell(event.code, execution_count=count, metadata={"tags": [tag]}))
        elif isinstance(event, CellEvent) and not event.undone:
            count += 1
            cells.append(_code(event.cell, count))
        elif isinstance(event, ResultEvent) and event.result.answer and not own_code:
            text = event.result.annotated()
            cells.append(_markdown("Answer" if event.result.status == "done" else "Stopped", text))
    notebook = _v4.new_notebook(
        cells=cells, metadata={"kernelspec": _KERNEL, "language_info": {"name": "python"}}
    )
    return str(_v4.writes(notebook)) + "\n"


def write_notebook(session: StoredSession, path: PathLike, overwrite: bool) -> Path:
    """Write the notebook, and return its path."""
    return session.output_file(path, overwrite).write([notebook_text(session).encode()])


def write_report(session: StoredSession, path: PathLike, overwrite: bool) -> Path:
    """Write a report in the format that the suffix names, and return its path."""
    suffix = check_report_name(path)
    return session.output_file(path, overwrite).write([session.report(suffix)])


def check_report_name(path: PathLike) -> str:
    """The name's suffix, if it is that of a report."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise UsageError(
            Message("A report's name ends in .html, .docx or .xlsx, unlike {name}.", name=Path(path).name)
        )
    return suffix


def write_export(session: StoredSession, path: PathLike, overwrite: bool) -> Path:
    """Write a notebook or a report, as the suffix says, and return its path."""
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


def _markdown(label: str, text: str) -> Any:
    """A Markdown cell. Markup stays text, and no picture is fetched from wherever a model pointed."""
    safe = _MARKUP.sub(lambda found: found[1] or f"&#{ord(found[0])};", text)
    return _v4.new_markdown_cell(f"**{translate(label)}**\n\n{safe}")


def _code(cell: Cell, count: int) -> Any:
    if cell.status not in ("ok", "error"):
        # Run again, it would hang or end the kernel, and no tag is heeded by every runner.
        return _v4.new_raw_cell(cell.code, metadata={"tags": ["skip-execution", cell.status]})
    outputs = [
        nbformat.from_dict({**output, "execution_count": count} if "execution_count" in output else output)  # type: ignore[no-untyped-call]
        for output in cell.outputs
    ]
    metadata = {"tags": ["raises-exception"]} if cell.status == "error" else {}
    return _v4.new_code_cell(cell.code, outputs=outputs, execution_count=count, metadata=metadata)
