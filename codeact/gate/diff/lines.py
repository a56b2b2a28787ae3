"""A short unified diff, which says what it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

WHOLE = 2000
_WIDTH = 200
_MATCHED_LINES = 300


@dataclass(frozen=True)
class Excerpt:
    """Some lines of a file: `skipped` come before them, and more follow if it is `cut`."""

    lines: Sequence[str]
    skipped: int = 0
    cut: bool = False


NOTHING = Excerpt(())


class _Allowance:
    """How much of one side is still to be shown."""

    def __init__(self, sign: str, characters: int, lines: int, width: int) -> None:
        self._sign, self._characters, self._lines, self._width = sign, characters, lines, width
        self.left_out = False

    def show(self, lines: Sequence[str], others: Sequence[str]) -> list[str]:
        shown = []
        for index, line in enumerate(lines):
            if self._lines <= 0 or self._characters <= 0:
                self.left_out = True
                break
            differs_at = shared_length(line, others[index]) if index < len(others) else 0
            shown.append(self._sign + _clip(line, differs_at, self._width))
            self._characters -= len(shown[-1])
            self._lines -= 1
        return shown


def shared_length(left: Sequence[object], right: Sequence[object]) -> int:
    """How many items both start with."""
    low, high = 0, min(len(left), len(right))
    while low < high:
        middle = (low + high + 1) // 2
        if left[low:middle] == right[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def compare(old: Excerpt, new: Excerpt, few: bool = False) -> list[str]:
    """The changed lines. With `few`, only some of them, unless the new content is short."""
    start = shared_length(old.lines, new.lines)
    removed, added = old.lines[start:], new.lines[start:]
    cut = old.cut or new.cut
    if not cut and (tail := shared_length(removed[::-1], added[::-1])):
        removed, added = removed[:-tail], added[:-tail]
    if not removed and not added:
        return []
    is_short = not new.cut and len(added) <= WHOLE and sum(len(line) + 1 for line in added) <= WHOLE + 1
    minus = _Allowance("-", WHOLE // 2, 5 if few else 20, _WIDTH)
    plus = _Allowance("+", WHOLE, 5 if few else 60, _WIDTH if few or old.lines else WHOLE)
    if is_short and not (few and old.lines):
        plus = _Allowance("+", 2 * WHOLE, WHOLE, WHOLE)
    shown, partial = _hunks(removed, added, (old.skipped + start, new.skipped + start), minus, plus, cut)
    if not shown:
        return []
    if not cut and "".join("".join(removed).split()) == "".join("".join(added).split()) and old.lines:
        shown.append("Only white space differs.")
    if cut:
        shown.append("… The file is large: the rest is not shown, and may hold more changes.")
    elif partial or minus.left_out or plus.left_out:
        span = f"{len(removed):,} lines before, {len(added):,} after"
        shown.append(f"… More is not shown (the changed part has {span}).")
    return shown


def _hunks(
    removed: Sequence[str],
    added: Sequence[str],
    start: tuple[int, int],
    minus: _Allowance,
    plus: _Allowance,
    cut: bool,
) -> tuple[list[str], bool]:
    """The hunks of the first lines, and whether there were lines beyond those."""
    limit = _MATCHED_LINES if removed and added else max(len(removed), len(added))
    partial = max(len(removed), len(added)) > limit
    steps = SequenceMatcher(None, removed[:limit], added[:limit], autojunk=False).get_opcodes()
    if (partial or cut) and len(steps) > 1:
        # The last step may come only from where the lines were cut off.
        steps.pop()
    shown = []
    for tag, i, i_end, j, j_end in steps:
        was, now = removed[i:i_end], added[j:j_end]
        if tag != "equal" and (body := [*minus.show(was, now), *plus.show(now, was)]):
            shown += [f"@@ -{start[0] + i + bool(was)} +{start[1] + j + bool(now)} @@", *body]
    return shown, partial


def _clip(line: str, differs_at: int, width: int) -> str:
    """The part of a long line in which it differs."""
    if len(line) <= width:
        return line
    start = max(0, min(differs_at - width // 4, len(line) - width))
    rest = len(line) - start - width
    before = f"[{start:,} characters not shown]…" if start else ""
    after = f"…[{rest:,} characters not shown]" if rest else ""
    return before + line[start : start + width] + after
