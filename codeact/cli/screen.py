"""Prints to the terminal. All text is escaped with `visible`, and none is ever read as markup.

Only a `Message` is translated, so what a user or a model wrote is always shown as it is.
"""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from codeact import Request
from codeact.cli.stdout import result_stream
from codeact.gate.requests import card_lines
from codeact.language import translate
from codeact.messages import text_of
from codeact.text import code_lines, one_line, visible

_CARD_STYLES = {"title": "bold yellow", "heading": "bold", "warning": "yellow", "flagged": "bold red"}
_CARD_MARGIN = re.compile(r"[! ] *\d* \| | *")
_MAX_HIGHLIGHTED = 50_000


class Screen:
    """Prints to stderr or to stdout. Lines are wrapped and coloured only on a terminal."""

    def __init__(self, stderr: bool = True) -> None:
        self.console = Console(
            file=None if stderr else result_stream(),
            stderr=stderr,
            markup=False,
            emoji=False,
            highlight=False,
            soft_wrap=True,
        )
        self.terminal = self.console.is_terminal
        self.fancy = self.terminal and not self.console.options.ascii_only

    def say(self, text: str = "", style: str = "") -> None:
        """Print one of codeact's messages, in the reader's language."""
        self.console.print(Text(visible(translate(text)), style), soft_wrap=True)

    def line(self, text: str, style: str = "") -> None:
        """Print a message as one line, so that a line break in a name cannot fake another message."""
        self.say(one_line(translate(text)), style)

    def note(self, text: str, style: str = "yellow", mark: str = "! ") -> None:
        """Print one of codeact's notes or errors, which may have several lines."""
        self.prose(translate(text), style, mark)

    def prose(self, text: str, style: str = "", mark: str = "  ") -> None:
        """Print text that codeact did not write itself, indented."""
        lines = [Text(line, style) for line in visible(text.strip()).splitlines()]
        self.beside(Text(mark, style), lines[:1], Text(" " * cell_len(mark)))
        self.beside(Text(" " * cell_len(mark)), lines[1:])

    def code(self, code: str) -> None:
        """Print Python, highlighted on a terminal."""
        text = "\n".join(code_lines(code)).expandtabs(4)
        if self.terminal and len(text) < _MAX_HIGHLIGHTED:
            lines = Syntax("", "python", theme="ansi_dark").highlight(text).split("\n")
        else:
            lines = Text(text).split("\n")
        margin, folded = ("  │ ", "  │ ↪ ") if self.fancy else ("  | ", "  | ... ")
        self.beside(Text(margin, "cyan"), lines, Text(folded, "cyan"))

    def output(self, lines: Iterable[str], style: str = "") -> None:
        """Print lines of a cell's output."""
        margin = Text("  ┆ " if self.fancy else "  > ", "dim")
        self.beside(margin, (Text(visible(line.removesuffix("\r")), style) for line in lines))

    def card(self, request: Request) -> None:
        """Print a request's card."""
        self.say()
        for role, line in card_lines(request):
            margin = _CARD_MARGIN.match(line)
            cut, style = margin.end() if margin else 0, _CARD_STYLES.get(role, "")
            if role == "quoted":
                style = {"+": "green", "-": "red"}.get(line[cut : cut + 1], "")
            folded = " " * (cut - 2) + "| " if line[:cut].endswith("| ") else " " * (cut + 2)
            self.beside(Text(line[:cut], style or "dim"), [Text(line[cut:], style)], Text(folded, "dim"))
        self.say()

    def beside(self, margin: Text, lines: Iterable[Text], folded: Text | None = None) -> None:
        """Print lines after a margin. A wrapped line gets the margin too, so it cannot pass for codeact's text."""
        folded = margin if folded is None else folded
        width, rows = max(self.console.width - max(margin.cell_len, folded.cell_len), 10), []
        for line in lines:
            fits = not self.terminal or (line.cell_len <= width and "\t" not in line.plain)
            pieces = [line] if fits else line.wrap(self.console, width, overflow="fold")
            rows += [Text.assemble(folded if n else margin, piece) for n, piece in enumerate(pieces)]
        if rows:
            self.console.print(Text("\n").join(rows), soft_wrap=True)

    def table(self, heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Print a table. Only the last column wraps in a narrow terminal, so ids stay whole."""
        cells = [[one_line(translate(text_of(cell))) for cell in row] for row in rows]
        table = Table(box=None, pad_edge=False, header_style="bold", show_header=any(heads))
        for number, head in enumerate(heads, 1):
            table.add_column(translate(head), no_wrap=number < len(heads), overflow="fold")
        for row in cells:
            table.add_row(*map(Text, row))
        options = self.console.options.update_width(self.console.width if self.terminal else 10_000)
        for segments in self.console.render_lines(table, options, pad=False):
            line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            line.rstrip()
            self.console.print(line)


def local_time(at: datetime, seconds: bool = False) -> str:
    """A time as text, in the local time zone."""
    return at.astimezone().strftime("%Y-%m-%d %H:%M:%S" if seconds else "%Y-%m-%d %H:%M")


def print_json(value: Any) -> None:
    """Print a value as JSON on stdout."""
    from pydantic_core import to_json

    print(
        json_escaped(to_json(value, indent=2, inf_nan_mode="constants").decode()),
        file=result_stream(),
        flush=True,
    )


def json_escaped(text: str) -> str:
    """The same JSON, with escapes for the characters that a terminal would act on or stdout cannot encode.

    JSON has no NaN or infinity. NaN is a missing number, so it becomes null. An infinity is not missing, and
    becomes the text "Infinity" or "-Infinity".
    """
    replacements = {"NaN": "null", "Infinity": '"Infinity"', "-Infinity": '"-Infinity"'}
    text = re.sub(
        r'"(?:[^"\\]++|\\.)*+"|NaN|-?Infinity', lambda found: replacements.get(found[0], found[0]), text
    )
    unicode = result_stream().encoding.lower().startswith("utf")

    def escape(found: re.Match[str]) -> str:
        return found[0] if unicode and visible(found[0]) == found[0] else json.dumps(found[0])[1:-1]

    return re.sub(r"[^\n -~]", escape, text)
