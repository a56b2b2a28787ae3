"""Writes a command's help, with its flags grouped by section, in the reader's language."""

import inspect
from collections.abc import Iterable
from typing import Any, get_args, get_type_hints

from typer.core import TyperGroup

from codeact.language import language, translate
from codeact.messages import Message
from codeact.options import Section

_ARGUMENTS = Message("Arguments")
#: A paragraph that starts with this keeps its line breaks, as in Click.
_VERBATIM = "\b\n"


def write_help(command: Any, context: Any, formatter: Any) -> None:
    """Write the help of a command, or of a group of commands, to Typer's formatter."""
    usage = " ".join(command.collect_usage_pieces(context))
    formatter.write_usage(context.command_path, usage, translate(Message("Usage: ")))
    _write_text(formatter, command.help)
    sections: dict[str, list[tuple[str, str]]] = {
        title: [] for title in (_ARGUMENTS, *(s.value for s in Section))
    }
    for parameter in command.get_params(context):
        title, name, about = _describe(command, parameter, context)
        sections[title].append((name, about))
    if isinstance(command, TyperGroup):
        children = command.commands.items()
        sections[Message("Commands")] = [(name, paragraphs(child.help)[0]) for name, child in children]
    for title, rows in sections.items():
        if rows:
            with formatter.section(translate(title)):
                formatter.write_dl([(name, translate(about)) for name, about in rows])
    _write_text(formatter, command.epilog)


def paragraphs(text: str | None) -> list[Message]:
    """The paragraphs of a command's docstring. Each is one message of the catalogue."""
    parts = inspect.cleandoc(text or "").split("\n\n")
    ids = (
        part.removeprefix(_VERBATIM) if part.startswith(_VERBATIM) else " ".join(part.split())
        for part in parts
    )
    return [Message(id) for id in ids if id]


def declaration(command: Any, parameter: Any) -> tuple[Any, Any] | None:
    """The type and the `typer.Option` or `typer.Argument` in a parameter's annotation. --help has none."""
    hints = get_type_hints(command.callback, include_extras=True) if command.callback else {}
    return get_args(hints[parameter.name]) if parameter.name in hints else None


def _describe(command: Any, parameter: Any, context: Any) -> tuple[str, str, str]:
    """The title of a parameter's section, the parameter as it is typed, and its help."""
    name = parameter.get_help_record(context)[0]
    if not (declared := declaration(command, parameter)):
        return Section.GENERAL.value, name, Message("Show this message and exit.")
    # Typer's own copy of the help is a plain string, which cannot be translated.
    about = declared[1].help
    if parameter.param_type_name == "option":
        return parameter.rich_help_panel or Section.GENERAL.value, name, about
    return (
        _ARGUMENTS,
        parameter.metavar,
        Message("{help}  [required]", help=about) if parameter.required else about,
    )


def _write_text(formatter: Any, text: str | None) -> None:
    for paragraph in _translated(paragraphs(text)):
        formatter.write_paragraph()
        with formatter.indentation():
            formatter.write_text(paragraph)


def _translated(parts: Iterable[Message]) -> list[str]:
    # Typer counts a Chinese character as one column, so Chinese is left for the terminal to wrap.
    return [_VERBATIM * ("\n" in part or language() != "en") + translate(part) for part in parts]
