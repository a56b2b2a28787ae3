"""Decides whether the text of an answer contains the expected values."""

import re
import unicodedata
from decimal import Decimal

from benchmarks.evals.questions import Question

MOST_NUMBERS, MOST_CHARACTERS = 12, 300
_PLAIN_NUMBER = re.compile(r"-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?")
_NUMBER = re.compile(
    r"""
    (?<![A-Za-z_\d])(?<!\d\.)           # not the end of a name such as float64, nor of another number
    (?:(?P<minus>[-−])[$¥€£]?)?
    (?P<digits>
        (?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)? | (?<!\.)\.\d+)
        (?:[eE][-+]?\d{1,3}(?!\d))?
    )
    """,
    re.VERBOSE,
)


def numbers(text: str) -> list[Decimal]:
    # LaTeX writes the thousands separator as {,}.
    found = _NUMBER.finditer(text.replace("{,}", ","))
    return [Decimal(("-" if match["minus"] else "") + match["digits"].replace(",", "")) for match in found]


def is_correct(question: Question, answer: str | None) -> bool:
    found = numbers(answer or "")
    if len(found) > MOST_NUMBERS:
        return False
    if question.set == "arithmetic":
        found = found[-1:]
    return all(_holds(answer or "", found, value) for value in question.expect)


def _holds(answer: str, found: list[Decimal], value: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(value):
        return any(_rounds_to(number, Decimal(value.replace(",", ""))) for number in found)
    return len(answer) <= MOST_CHARACTERS and _folded(value) in _folded(answer)


def _folded(text: str) -> str:
    return re.sub(r"[\s,*]", "", unicodedata.normalize("NFKC", text).casefold())


def _rounds_to(number: Decimal, value: Decimal) -> bool:
    """Whether `number`, rounded to as many places as `value` has, equals `value`. Halves round away from zero."""
    half = Decimal("0.5").scaleb(value.as_tuple().exponent)
    distance = abs(number - value)
    return distance < half or (distance == half and abs(number) < abs(value))
