"""Typer's commands and groups, with their help and their usage errors as translatable messages.

Typer words its errors in English, so each one is described again from the exception's fields.
"""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperGroup

from codeact.cli.help import declaration, write_help
from codeact.errors import UsageError
from codeact.messages import Message, joined
from codeact.text import one_line


class Command(TyperCommand):
    """One command."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Typer's own error for extra arguments does not have them in a field.
        ctx.allow_extra_args = True
        with _usage_errors(ctx):
            extra = super().parse_args(ctx, args)
        if extra:
            raise _misuse(ctx, Message("Too many arguments: {extra}", extra=one_line(" ".join(extra))))
        return extra


class Group(TyperGroup):
    """A group of commands."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        write_help(self, ctx, formatter)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _usage_errors(ctx):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) not in self.commands:
            close = difflib.get_close_matches(name, self.commands)
            raise _misuse(
                ctx, joined([Message("No such command {name!r}.", name=name), _did_you_mean(close)])
            )
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException:
            if ctx.invoked_subcommand is None:
                raise _misuse(ctx, Message("Missing command.")) from None
            raise


@contextmanager
def _usage_errors(context: Any) -> Iterator[None]:
    try:
        yield
    except typer.BadParameter as error:
        raise _misuse(context, _bad_value(context, error)) from None
    except typer.TyperException as error:
        raise _misuse(context, _bad_option(context, error)) from None


def _bad_value(context: Any, error: typer.BadParameter) -> str:
    if not (parameter := error.param) or not (declared := declaration(context.command, parameter)):
        return error.format_message()
    name = parameter.metavar if parameter.param_type_name == "argument" else max(parameter.opts, key=len)
    # The error for a missing argument is the only one without a message.
    if not error.message:
        return Message("Missing argument {name}.", name=name)
    kinds = (declared[0], *get_args(declared[0]))
    if choices := [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]:
        return Message("{name} takes one of {choices}.", name=name, choices=", ".join(choices))
    if int in kinds:
        return Message("{name} takes a whole number.", name=name)
    if float in kinds:
        return Message("{name} takes a number.", name=name)
    return Message("Invalid value for {name}: {problem}", name=name, problem=error.message)


def _bad_option(context: Any, error: typer.TyperException) -> str:
    # Typer does not export the classes of these errors, so they are recognised by their fields.
    if (name := getattr(error, "option_name", None)) is None:
        return error.format_message()
    for parameter in context.command.get_params(context):
        if name in (*parameter.opts, *parameter.secondary_opts):
            if parameter.is_flag:
                return Message("{name} takes no value.", name=name)
            return Message("{name} needs a value.", name=name)
    close = getattr(error, "possibilities", None) or ()
    return joined([Message("No such option {name!r}.", name=name), _did_you_mean(close)])


def _did_you_mean(names: Iterable[str]) -> Message | None:
    quoted = ", ".join(map(repr, names))
    return Message("Did you mean {names}?", names=quoted) if quoted else None


def _misuse(context: Any, problem: str) -> UsageError:
    return UsageError(
        joined([problem, Message("See `{command} --help`.", command=context.command_path)], "\n")
    )
