"""The answer on a terminal: tables, code and bold are drawn, and every other character stays as written.

A full Markdown renderer would drop whatever looks like a tag, and show 2*3*4 as 234.
"""

import re
from collections.abc import Sequence
from itertools import groupby

from rich import box
from rich.table import Table
from rich.text import Text

from codeact.cli.screen import Screen
from codeact.text import visible

_FENCED = re.compile(r"^```\w*\n(.*?)^```$\n?", re.MULTILINE | re.DOTALL)
_BOLD = re.compile(r"(?<![A-Za-z\d)*])\*\*(?=\S)([^*\n]+)(?<=\S)\*\*(?![A-Za-z\d(*])")
_RULE = re.compile(r":?-+:?")
_NUMBER = re.compile(r"[-+¥$€£]*[\d,.]+[%万亿]?")
_UNGROUNDED = "bold yellow underline"


def show_answer(screen: Screen, answer: str, ungrounded: Sequence[str] = ()) -> None:
    answer = visible(answer.replace("\r\n", "\n"))
    if not screen.terminal:
        print(answer, file=screen.console.file, flush=True)
        return
    for index, part in enumerate(_FENCED.split(answer)):
        if index % 2:
            screen.code(part)
            continue
        for in_table, group in groupby(part.splitlines(), lambda line: line.lstrip().startswith("|")):
            lines = list(group)
            if in_table and (table := _table(lines, ungrounded)):
                screen.console.print(table, soft_wrap=False)
            else:
                screen.beside(Text(), (_styled(line, ungrounded) for line in lines))


def _styled(line: str, ungrounded: Sequence[str]) -> Text:
    text = Text.assemble(*((part, "bold" if n % 2 else "") for n, part in enumerate(_BOLD.split(line))))
    for number in ungrounded:
        text.highlight_regex(rf"(?<![\d.]){re.escape(number)}(?![.,]?\d)", _UNGROUNDED)
    return text


def _table(lines: list[str], ungrounded: Sequence[str]) -> Table | None:
    rows = [[cell.strip() for cell in line.strip()[1:].removesuffix("|").split("|")] for line in lines]
    if len(rows) < 3 or len({len(row) for row in rows}) > 1 or not all(map(_RULE.fullmatch, rows[1])):
        return None
    table = Table(box=box.ROUNDED, border_style="dim")
    for head, _, *cells in zip(*rows, strict=True):
        numeric = all(_NUMBER.fullmatch(cell.strip("*")) for cell in cells if cell)
        table.add_column(_styled(head, ungrounded), justify="right" if numeric else "left", overflow="fold")
    for row in rows[2:]:
        table.add_row(*(_styled(cell, ungrounded) for cell in row))
    return table
