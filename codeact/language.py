"""Puts messages into the reader's language, from the gettext catalogue in `locale/`."""

import functools
import io
import os
import warnings
from contextvars import ContextVar
from gettext import NullTranslations
from pathlib import Path

from codeact.messages import Message, fill

CATALOGUE = Path(__file__).with_name("locale") / "zh.po"
#: The reader's language in the current context, such as one web request. It overrides the process's language.
READER: ContextVar[str | None] = ContextVar("READER", default=None)


def language() -> str:
    """The reader's language, "zh" or "en". Without a `READER`, `CODEACT_LANG` or the system's locale decides."""
    names = ("CODEACT_LANG", "LC_ALL", "LC_MESSAGES", "LANG")
    given = READER.get() or next(filter(None, map(os.environ.get, names)), "")
    return "zh" if given.lower().startswith("zh") else "en"


def translate(text: str) -> str:
    """A `Message` in the reader's language. Any other text is returned unchanged."""
    if not isinstance(text, Message) or language() == "en":
        return text
    values = {name: translate(value) for name, value in text.values.items()}
    if text.parts:
        return _join([translate(part) for part in text.parts], values["separator"])
    if text.plural:
        return fill(chinese().ngettext(text.id, *text.plural), values)
    # For gettext, the empty id stands for the catalogue's header.
    return fill(text.id and chinese().gettext(text.id), values)


def warn(text: str, stacklevel: int = 1) -> None:
    """Issue a Python warning in the reader's language, as a plain string that any handler of warnings accepts."""
    warnings.warn(str(translate(text)), stacklevel=stacklevel + 1)


@functools.cache
def chinese() -> NullTranslations:
    """The Chinese catalogue. An id that is not in it translates to itself."""
    from babel.messages.mofile import write_mo
    from babel.messages.pofile import read_po
    from babel.support import Translations

    with CATALOGUE.open("rb") as file:
        write_mo(compiled := io.BytesIO(), read_po(file))
    compiled.seek(0)
    return Translations(compiled)


def _join(parts: list[str], separator: str) -> str:
    """Join translated parts, leaving out the space after Chinese punctuation."""
    *earlier, last = parts
    closed = ("。", "！", "？", "：", "）") if separator == " " else ()
    return "".join(part if part.endswith(closed) else part + separator for part in earlier) + last
