"""Chat's input line: history, several lines, and completion."""

import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import get_args

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output

from codeact.errors import home_errors
from codeact.language import translate
from codeact.messages import Message
from codeact.options import Mode


class _Commands(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        command, spaced, rest = document.text_before_cursor.partition(" ")
        if command.startswith("/") and not spaced:
            for name, about in self._commands.items():
                if name.startswith(command):
                    yield Completion(name, -len(command), display_meta=about)
        elif command == "/mode":
            yield from (Completion(mode, -len(rest)) for mode in get_args(Mode) if mode.startswith(rest))
        elif command in ("/add", "/export", "/save"):
            yield from PathCompleter(expanduser=True).get_completions(Document(rest), complete_event)


def line_reader(home: Path, commands: Mapping[str, str]) -> PromptSession[str]:
    """The prompt that reads chat's lines. `commands` maps each command to its description."""
    history = home / "chat-history"
    with home_errors(home):
        history.touch(0o600)
    return PromptSession(
        [("bold ansicyan", translate(Message("you> ")))],
        prompt_continuation=[("ansicyan", "...  ")],
        multiline=True,
        key_bindings=_keys(),
        history=FileHistory(history),
        completer=_Commands(commands),
        complete_while_typing=False,
        output=create_output(sys.stderr),
    )


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    return keys
