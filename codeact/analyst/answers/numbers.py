"""Reads the numbers in a text, with their units and how finely they are rounded."""

import re
import unicodedata
from typing import NamedTuple

_SCALES = {
    **dict.fromkeys(("%", "percent", "per cent"), 0.01),
    **dict.fromkeys(("k", "thousand", "千"), 1e3),
    **dict.fromkeys(("万", "萬"), 1e4),
    **dict.fromkeys(("million", "百万", "百萬"), 1e6),
    **dict.fromkeys(("千万", "千萬"), 1e7),
    **dict.fromkeys(("亿", "億"), 1e8),
    "billion": 1e9,
    **dict.fromkeys(("trillion", "万亿", "萬億"), 1e12),
}
_NUMBER = re.compile(
    r"(?<![A-Za-z_\d.])(?:(?P<compound>\d+[亿億]\d{1,4}[万萬]\d{0,4}|\d+[万萬]\d{4})(?![\d.])"
    r"|(?P<whole>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?P<fraction>\.\d+)?(?P<exponent>[eE][-+]?\d{1,3})?)"
)
_SCALE = re.compile(rf" ?({'|'.join(sorted(_SCALES, key=len, reverse=True))})(?![A-Za-z])", re.IGNORECASE)
_LIST_MARK = re.compile(r"^[ \t]*(?:[-*#]+ *)?\d{1,2}[.)、](?!\d)", re.MULTILINE)
_MINUS = re.compile(r"(?<![A-Za-z\d])[-−][$¥€£]?\Z")
# Between ordinary digits, the Chinese comma separates two numbers.
_CHINESE_COMMA = re.compile(r"(?<=[0-9])，")


class Number(NamedTuple):
    """A number without its sign. `step` is the value of its last digit, and `scale` that of the unit after it."""

    text: str
    value: float
    step: float
    scale: float

    def ranges(self) -> list[tuple[float, float]]:
        """The values that round to this number, read with and without its unit."""
        slack = 0.5001 * self.step
        return [((self.value - slack) * scale, (self.value + slack) * scale) for scale in {1.0, self.scale}]

    def may_be(self, value: float) -> bool:
        """Whether `value` rounds to this number."""
        return any(low <= value <= high for low, high in self.ranges())


def numbers_in(text: str) -> list[Number]:
    """The numbers of a text, in order. Digits inside a name, as in Q3, do not count."""
    return [_number(found) for found in _NUMBER.finditer(_plain(text))]


def signed_numbers(text: str) -> list[tuple[int, Number]]:
    """Like `numbers_in`, with each number's sign as 1 or -1. The hyphen in a date or a range is not a minus sign."""
    return [
        (-1 if _MINUS.search(found.string[max(found.start() - 3, 0) : found.start()]) else 1, _number(found))
        for found in _NUMBER.finditer(_plain(text))
    ]


def stated_numbers(answer: str) -> list[Number]:
    """The numbers of an answer, without the numbering of lists."""
    return numbers_in(_LIST_MARK.sub("", _plain(answer)))


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", _CHINESE_COMMA.sub("， ", text))


def _number(found: re.Match[str]) -> Number:
    if found["compound"]:
        parts = [float(n) * _SCALES.get(unit, 1) for n, unit in re.findall(r"(\d+)(\D?)", found[0])]
        return Number(found[0], sum(parts), _SCALES.get(found[0][-1], 1), 1)
    step = float(f"1e{int((found['exponent'] or 'e0')[1:]) - len((found['fraction'] or '.')[1:])}")
    unit = _SCALE.match(found.string, found.end())
    scale = _SCALES[unit[1].lower()] if unit else 1.0
    if found.string.endswith("百分之", 0, found.start()):
        scale = 0.01
    return Number(found[0], float(found[0].replace(",", "")), step, scale)
