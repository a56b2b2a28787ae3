"""Notice a reply that has begun to repeat itself, which a small model keeps up until its length limit."""

_PROBE = 600
_LONGEST_PERIOD = 3000


def before_the_loop(text: str) -> str | None:
    """The text with its repeated ending kept once, if that ending came three times and fills the probe."""
    start = len(text) - _PROBE
    if (
        start <= 0
        or (earlier := text.rfind(text[start:], max(0, start - _LONGEST_PERIOD), len(text) - 1)) < 0
    ):
        return None
    period = start - earlier
    unit, end = text[-period:], len(text)
    while text.endswith(unit, 0, end - period):
        end -= period
    return text[:end] if len(text) - end >= 2 * period else None
