"""HTML building blocks for showing results, cells and requests in Jupyter. All text is escaped."""

import base64
import re
from collections.abc import Iterable
from html import escape

from codeact.language import translate
from codeact.messages import Message
from codeact.text import one_line, visible

# The colours are translucent, so that they work in both light and dark themes.
GREY, RED, AMBER = "rgba(128,128,128,.12)", "rgba(220,50,50,.16)", "rgba(230,160,0,.18)"
_CARD_STYLES = {
    "title": "font-weight:bold;font-size:1.1em",
    "heading": "font-weight:bold;margin-top:.5em",
    "warning": f"background:{AMBER}",
    "flagged": f"background:{RED}",
    "code": f"background:{GREY}",
    "quoted": "opacity:.8",
}


def card(lines: Iterable[tuple[str, str]], footer: str) -> str:
    """A request's card, from its lines and their roles."""
    return frame(
        "".join(block(text, _CARD_STYLES.get(role, "")) for role, text in lines) + aside(footer), AMBER
    )


def answer(text: str, ungrounded: list[str]) -> str:
    """An answer, with the numbers that have no source marked."""
    numbers = "|".join(map(re.escape, ungrounded)) or "(?!)"
    pieces = re.split(rf"(?<![\d.])({numbers})(?![.,]?\d)", visible(text))
    marked = "".join(f"<mark>{escape(p)}</mark>" if n % 2 else escape(p) for n, p in enumerate(pieces))
    return f'<div style="white-space:pre-wrap;margin:.5em 0">{marked}</div>'


def plot(png: bytes) -> str:
    """An inline image."""
    alt = escape(translate(Message("A plot that the code drew")))
    return f'<img alt="{alt}" style="max-width:100%" src="data:image/png;base64,{base64.b64encode(png).decode()}">'


def block(text: str, style: str) -> str:
    """Preformatted text. A `Message` is translated."""
    shown = escape(visible(translate(text)))
    return f'<pre style="margin:0;white-space:pre-wrap;background:none;{style}">{shown}</pre>'


def aside(text: str) -> str:
    """A line of small print. A `Message` is translated."""
    return f'<div style="opacity:.7;font-size:.9em;margin-top:.3em">{escape(one_line(translate(text)))}</div>'


def frame(inside: str, colour: str) -> str:
    """Wrap HTML in a box with a coloured bar on the left."""
    # Without these classes, Jupyter would render text between two dollar signs as mathematics.
    style = f"border-left:4px solid {colour};padding:.2em .7em;margin:.4em 0"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{inside}</div>'
