"""The help of commands: flags by section, in the reader's language."""

import inspect
from typing import Any

from typer.core import TyperCommand, TyperGroup

from codeact.language import language, translate
from codeact.messages import Message


class Command(TyperCommand):
    """A command whose help lists the flags by section."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                title = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                name = record[0].partition(" <")[0] if title == "Arguments" else record[0]
                sections.setdefault(title, []).append((name, record[1]))
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        super().format_help(ctx, _for_reader(formatter))


class Group(TyperGroup):
    """A group of commands, whose help is translated too."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        if language() != "en":
            # They would be cut short before they are translated.
            for command in self.commands.values():
                command.short_help = paragraphs(command.help or "")[0]
        super().format_help(ctx, _for_reader(formatter))


def paragraphs(text: str) -> list[str]:
    """A help text's paragraphs, each on one line unless click is to keep its lines."""
    parts = inspect.cleandoc(text).split("\n\n")
    return [part.removeprefix("\b\n") if part.startswith("\b") else " ".join(part.split()) for part in parts]


def _for_reader(formatter: Any) -> Any:
    if language() == "en":
        return formatter
    usage, heading, text, listing = (
        formatter.write_usage,
        formatter.write_heading,
        formatter.write_text,
        formatter.write_dl,
    )

    def write_text(given: str) -> None:
        # click counts a Chinese character as one column, so the terminal wraps the lines.
        text("\n\n".join(f"\b\n{translate(part)}" for part in paragraphs(given)))

    formatter.write_usage = lambda program, arguments="": usage(
        program, arguments, translate(Message("Usage: "))
    )
    formatter.write_heading, formatter.write_text = lambda title: heading(translate(title)), write_text
    formatter.write_dl = lambda rows: listing([(name, translate(about)) for name, about in rows])
    return formatter
