"""Puts a file's diff into words, for the critic. A small model takes an edited line for one lost and one gained."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from codeact.text import listed

_WORD = re.compile(r"[\w.@-]+")
_LINES_SHOWN = 3
# Told that 1.50 became 1.5, a small model objects to it.
_NO_FACT = ("-", "+", "@@", "Size:", "…", "Not shown: trailing zeros")


def in_words(diff: str) -> Iterator[str]:
    """What a diff from `describe_change` says of a modified file."""
    lines = diff.splitlines()
    facts = [line for line in lines if not line.startswith(_NO_FACT)]
    yield from facts
    before, after = (Counter(line[1:] for line in lines if line.startswith(sign)) for sign in "-+")
    gone, new = list((before - after).elements()), list((after - before).elements())
    is_partial = any(line.startswith("…") for line in lines)
    if gone and new and any(fact.startswith("Columns ") for fact in facts):
        return
    if before and after and is_partial:
        # The lines that are shown need not correspond, as after a sort.
        yield "many lines differ"
    elif before and not gone and not new:
        yield "the same lines, in another order"
    elif len(gone) == len(new):
        yield from (f"in one line, {_edits(old, now)}" for old, now in zip(gone, new, strict=True))
    else:
        yield from (f"{verb} {_quoted(some)}" for verb, some in (("removed", gone), ("added", new)) if some)
        yield from ["and more"] * is_partial


def _edits(old: str, new: str) -> str:
    was, now = _WORD.findall(old), _WORD.findall(new)
    edits = []
    for tag, i, i_end, j, j_end in SequenceMatcher(None, was, now).get_opcodes():
        lost, gained = " ".join(was[i:i_end]), " ".join(now[j:j_end])
        phrases = {
            "replace": f"'{lost}' became '{gained}'",
            "delete": f"lost '{lost}'",
            "insert": f"gained '{gained}'",
        }
        edits += [phrases[tag]] if tag in phrases else []
    return " and ".join(edits) or f"'{old}' became '{new}'"


def _quoted(lines: Iterable[str]) -> str:
    return listed([f"'{line}'" for line in lines], _LINES_SHOWN)
