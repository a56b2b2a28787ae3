"""Whether an answer rests on what was computed."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable

_NUMBER = re.compile(r"(?<![A-Za-z_\d.])(\d{1,3}(?:,\d{3})+(?!\d)|\d+)(\.\d+)?([eE][-+]?\d{1,3})?")
_LIST_MARK = re.compile(r"^[ \t]*(?:[-*#]+ *)?\d{1,2}[.)、](?!\d)", re.MULTILINE)
_SCALES = {
    "%": 0.01,
    "k": 1e3,
    "thousand": 1e3,
    "million": 1e6,
    "billion": 1e9,
    "千": 1e3,
    "万": 1e4,
    "亿": 1e8,
}
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)})(?![A-Za-z])", re.IGNORECASE)
_COMPUTING = re.compile(
    r"\b(calculate|compute|how (many|much)|sum|total|average|mean|median|percent\w*)\b"
    r"|计算|算出|多少|求和|平均|\d\s*[-+*/×÷^]\s*\d",
    re.IGNORECASE,
)
_MAX_CHARACTERS = 2_000_000


def needs_computing(task: str) -> bool:
    return bool(_COMPUTING.search(task)) or len(_NUMBER.findall(task)) >= 2


def is_word_problem(task: str) -> bool:
    return bool(_COMPUTING.search(task)) and len(_NUMBER.findall(task)) >= 2


def ungrounded(answer: str, sources: Iterable[str]) -> list[str]:
    """The answer's numbers that no number in the sources rounds to, as a percentage or in 万 either."""
    text = unicodedata.normalize("NFKC", "\n".join(sources)[-_MAX_CHARACTERS:])
    # A comma may part thousands or the items of a list, so both readings count.
    known = sorted(
        {_value(found) for spelling in (text, text.replace(",", " ")) for found in _NUMBER.finditer(spelling)}
    )
    answer = _LIST_MARK.sub("", unicodedata.normalize("NFKC", answer))
    missing = [found[0] for found in _NUMBER.finditer(answer) if not _is_known(found, known)]
    return list(dict.fromkeys(missing))


def _is_known(found: re.Match[str], known: list[float]) -> bool:
    value = _value(found)
    slack = 0.5001 * float(f"1e{int((found[3] or 'e0')[1:]) - len((found[2] or '.')[1:])}")
    unit = _SCALE.match(found.string, found.end())
    for scale in (1.0, _SCALES[unit[1].lower()] if unit else 1.0):
        nearest = bisect_left(known, (value - slack) * scale)
        if nearest < len(known) and known[nearest] <= (value + slack) * scale:
            return True
    return False


def _value(found: re.Match[str]) -> float:
    return float(found[0].replace(",", ""))
