"""How results, cells and requests look in Jupyter. All text is escaped; a cell's own HTML is never used."""

import base64
import re
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING

from codeact.text import listed, one_line, visible

if TYPE_CHECKING:
    from codeact.gate.requests import Request
    from codeact.runtime.cell import Cell
    from codeact.tasks.results import Result

# Translucent, so that they suit light and dark themes alike.
_GREY, _RED, _AMBER = "rgba(128,128,128,.12)", "rgba(220,50,50,.16)", "rgba(230,160,0,.18)"
_CARD_STYLES = {
    "title": "font-weight:bold;font-size:1.1em",
    "heading": "font-weight:bold;margin-top:.5em",
    "warning": f"background:{_AMBER}",
    "flagged": f"background:{_RED}",
    "code": f"background:{_GREY}",
    "quoted": "opacity:.8",
}


def cell_html(cell: "Cell") -> str:
    return _frame(_cell(cell), _GREY if cell.status == "ok" else _RED)


def request_html(request: "Request", lines: Iterable[tuple[str, str]]) -> str:
    """`lines` are the card's, each with its role."""
    card = "".join(_block(text, _CARD_STYLES.get(role, "")) for role, text in lines)
    ways = ", ".join(
        f"{answer}({request.id!r}{'' if answer in ('approve', 'reject') else ', ...'})"
        for answer in request.answers
    )
    return _frame(card + _aside(f"Answer with {ways}"), _AMBER)


def result_html(result: "Result") -> str:
    parts = []
    if result.cells:
        cells = "".join(_frame(_cell(cell, plots=False), _GREY) for cell in result.cells)
        parts.append(f"<details><summary>Cells: {len(result.cells)}</summary>{cells}</details>")
    parts += [_block(note, f"background:{_AMBER}") for note in result.notes]
    if result.answer:
        parts.append(_answer(result.answer, result.ungrounded))
    if result.ungrounded:
        parts.append(_aside(f"Check these numbers, which no output shows: {listed(result.ungrounded)}"))
    parts += map(_plot, result.images)
    if result.pending:
        parts.append(result.pending._repr_html_())
    if result.files:
        parts.append(_aside(f"Files: {listed(list(result.files))}"))
    status = f"{result.status} ({result.stop_reason})" if result.stop_reason else result.status
    parts.append(_aside(f"{status}, session {result.session_id}"))
    return _frame("".join(parts), _GREY if result.status == "done" else _AMBER)


def _cell(cell: "Cell", plots: bool = True) -> str:
    parts = [_block(cell.code.rstrip(), f"background:{_GREY};padding:.4em")]
    if text := cell.text.replace("\r\n", "\n").rstrip("\n"):
        parts.append(_block(text, "padding:.4em;max-height:30em;overflow:auto;white-space:pre"))
    if cell.error and cell.status != "error":
        parts.append(_block(str(cell.error), f"background:{_RED}"))
    parts += map(_plot, cell.images if plots else ())
    facts = [f"{cell.status} in {cell.seconds:.2f} s", *(["output cut short"] if cell.truncated else [])]
    changes = listed([f"{change.kind} {change.path}" for change in cell.changes])
    return "".join([*parts, _aside("; ".join(filter(None, [*facts, changes])))])


def _answer(answer: str, ungrounded: list[str]) -> str:
    numbers = "|".join(map(re.escape, ungrounded)) or "(?!)"
    pieces = re.split(rf"(?<![\d.])({numbers})(?![.,]?\d)", visible(answer))
    marked = "".join(f"<mark>{escape(p)}</mark>" if n % 2 else escape(p) for n, p in enumerate(pieces))
    return f'<div style="white-space:pre-wrap;margin:.5em 0">{marked}</div>'


def _plot(png: bytes) -> str:
    return f'<img alt="A plot" style="max-width:100%" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def _block(text: str, style: str) -> str:
    return f'<pre style="margin:0;white-space:pre-wrap;background:none;{style}">{escape(visible(text))}</pre>'


def _aside(text: str) -> str:
    return f'<div style="opacity:.7;font-size:.9em;margin-top:.3em">{escape(one_line(text))}</div>'


def _frame(inside: str, colour: str) -> str:
    # Without these classes, Jupyter would read what stands between two dollar signs as mathematics.
    style = f"border-left:4px solid {colour};padding:.2em .7em;margin:.4em 0"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{inside}</div>'
