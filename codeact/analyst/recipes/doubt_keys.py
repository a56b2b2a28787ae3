"""The keys under which a recipe stores the doubts that it accepts.

A key is the doubt's English text in recipe format 1, without the examples and counts that differ from file to file.
Saved recipes hold these keys, so they never change, whatever the doubt's current wording or the reader's language.
"""

import re

from codeact.messages import Message, fill

#: When you reword a doubt, map its new id to its id in format 1 here. A test fails until you do.
FORMAT_1_IDS: dict[str, str] = {}

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_LEADING_COLUMNS = re.compile(rf"(?:(?:{_QUOTED})(?:, )?)+ (?!and \d)")


def doubt_key(doubt: str) -> str:
    """The key of a doubt. It keeps the column names at the start, so a doubt about another column counts as new."""
    text = _in_format_1(doubt)
    columns = found[0] if (found := _LEADING_COLUMNS.match(text)) else ""
    without_examples = re.sub(rf"{_QUOTED}|\d+", "…", text[len(columns) :])
    return columns + re.sub(r"…(, …| and … more)*", "…", without_examples)


def _in_format_1(doubt: str) -> str:
    if isinstance(doubt, Message) and doubt.id in FORMAT_1_IDS:
        return fill(FORMAT_1_IDS[doubt.id], doubt.values)
    return doubt
