"""Traces each number in an answer to the cell that computed it, and corrects those that were miscopied."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from codeact.analyst.answers.numbers import Number, numbers_in, stated_numbers
from codeact.analyst.answers.typed_numbers import TypedValues
from codeact.modes.tasks.results import Figure, FigureSource, Task
from codeact.runtime.cell import Cell, clip, output_text
from codeact.store.log import Log
from codeact.store.states import Outcome

_RECENT_CELLS = 50
_MAX_OUTPUT = 100_000
# In a longer output, some number would resemble the answer's figure by chance.
_MAX_CANDIDATES = 50
_SHARED_DIGITS = 6
_GROUPED = re.compile(r"(?<![\d.,])\d+(?:,\d+)+(?:\.\d+)?")


class _Source:
    """The numbers in a text, apart from those that were only `typed` into the code that printed it."""

    def __init__(
        self, kind: FigureSource, text: str, cell: int | None = None, typed: Sequence[str] = ()
    ) -> None:
        self.kind, self.cell, self._text, self._typed = kind, cell, text, typed

    @cached_property
    def numbers(self) -> list[Number]:
        typed = Counter(number.value for text in self._typed for number in numbers_in(text))
        kept = []
        for number in numbers_in(self._text):
            if typed[number.value]:
                typed[number.value] -= 1
            else:
                kept.append(number)
        # Formatting may have rounded what was typed, or made it a percentage.
        for value in typed.elements() if len(kept) <= _MAX_CANDIDATES else ():
            if rounded := next((number for number in kept if number.may_be(value)), None):
                kept.remove(rounded)
        return kept

    @cached_property
    def _values(self) -> list[float]:
        values = {value for n in self.numbers for value in (n.value, n.value * n.scale)}
        # A comma may separate thousands or the items of a list, so both readings count.
        return sorted(
            values.union(float(part) for n in self.numbers if "," in n.text for part in n.text.split(","))
        )

    def holds(self, number: Number) -> bool:
        values = self._values
        return any(
            (at := bisect_left(values, low)) < len(values) and values[at] <= high
            for low, high in number.ranges()
        )


class Sources:
    """Where a task's answer may take its numbers from: recent cells, the question, and the tables as described."""

    def __init__(self, log: Log, task: Task, tables: str) -> None:
        """`tables` is the description of the input tables that the model was given."""
        own = [o.key for o in log.entries("outcome", Outcome, task.key) if o.cell]
        typed, cells, said = TypedValues(), [], [task.text]
        for outcome in reversed(log.latest("outcome", Outcome, _RECENT_CELLS)):
            if not outcome.cell:
                said.append(outcome.message)
                continue
            index = own.index(outcome.key) if outcome.key in own else None
            kind: FigureSource = "earlier cell" if index is None else "cell"
            cells.append(_Source(kind, _printed(outcome.cell), index, typed.printed_by(outcome.cell.code)))
        described = f"{tables}\n{task.hints}"
        self._sources = [*reversed(cells), _Source("question", "\n".join(said)), _Source("table", described)]

    def trace(self, answer: str) -> list[Figure]:
        """Each number in the answer, with the latest source that has it."""
        return [
            Figure(text=number.text, cell=source.cell, source=source.kind)
            if (source := self._source_of(number))
            else Figure(text=number.text)
            for number in stated_numbers(answer)
        ]

    def correct(self, answer: str) -> tuple[str, dict[str, str]]:
        """The answer with each miscopied figure as it was computed, and the corrections.

        A figure is corrected only if it has no source, and exactly one number in the latest output resembles it
        without already being in the answer.
        """
        stated = stated_numbers(answer)
        corrections: dict[str, str] = {}
        results = next((s.numbers for s in self._sources if s.kind == "cell" and s.numbers), [])
        if "```" in answer or len(results) > _MAX_CANDIDATES:
            return answer, {}
        unused = {n.value for n in results if not any(other.may_be(n.value) for other in stated)}
        for text in _GROUPED.findall(answer):
            spellings = {f"{value:,}".removesuffix(".0") for value in unused if _is_misgrouped(text, value)}
            if len(spellings) == 1 and not all(map(self._source_of, numbers_in(text))):
                answer = answer.replace(text, corrections.setdefault(text, spellings.pop()))
        for number in (number for number in stated_numbers(answer) if not self._source_of(number)):
            spellings = {_spelled_like(number, value) for value in unused if _is_miscopied(number, value)}
            place = re.compile(rf"(?<![\d.])(?<!\d,){re.escape(number.text)}(?![.,]?\d)")
            if len(spellings) == 1 and place.search(answer):
                answer = place.sub(corrections.setdefault(number.text, spellings.pop()), answer)
        return answer, corrections

    def _source_of(self, number: Number) -> _Source | None:
        return next((source for source in self._sources if source.holds(number)), None)


def _printed(cell: Cell) -> str:
    """The cell's output. Only the message of an error is included, because a traceback quotes the code."""
    texts = [
        output["evalue"] if output["output_type"] == "error" else output_text(output)
        for output in cell.outputs
    ]
    return clip("".join(texts), _MAX_OUTPUT)


def _is_miscopied(number: Number, value: float) -> bool:
    """Whether it is off in its last decimal, or has the first digits of a long figure and then differs."""
    digits = _digits(number.text)
    if not re.fullmatch(r"[\d,.]+", number.text) or number.text.isdigit():
        return False
    if number.step <= 0.01 and len(digits) >= 4 and abs(number.value - value) <= 2.5 * number.step:
        return True
    start = digits[:_SHARED_DIGITS]
    is_long = len(digits) > _SHARED_DIGITS and len(start.replace("0", "")) >= 4
    return is_long and _digits(f"{value:f}").startswith(start) and value / 11 < number.value < value * 11


def _is_misgrouped(text: str, value: float) -> bool:
    """Whether it has the digits of a long figure, with its commas in the wrong places."""
    digits = _digits(text)
    return (
        len(numbers_in(text)) > 1
        and len(digits) > _SHARED_DIGITS
        and _digits(f"{value:f}").startswith(digits)
    )


def _digits(text: str) -> str:
    return re.sub(r"\D", "", text).lstrip("0")


def _spelled_like(number: Number, value: float) -> str:
    return format(value, f"{',' if ',' in number.text else ''}.{len(number.text.partition('.')[2])}f")
