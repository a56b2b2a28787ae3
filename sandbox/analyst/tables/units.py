"""Reads the unit that a title or a row of units states, as a scale and a currency separated by a space."""

import re

_SCALES = {
    "亿": r"[亿億](?=[美港欧]?元|\W|$)",
    "千万": r"千[万萬]",
    "百万": r"百[万萬]",
    "万": r"[万萬](?=[美港欧]?元|[人件吨个]|\W|$)",
    "千": r"千(?=[美港欧]?元)",
    "billions": r"\bbillions?\b|[$£€]bn\b",
    "millions": r"\bmillions?\b|[$£€]m\b",
    "thousands": r"\bthousands?\b|['’$£€]000s?\b|\b000s\b|[$£€]k\b|\b[kT](?:EUR|USD)\b",
}
_CURRENCIES = {
    "HKD": r"港[元币]|HK\$|\bHKD\b",
    "USD": r"美元|\$|\bUSD\b|\bdollars?\b",
    "EUR": r"欧元|€|\b[kT]?EUR\b|\beuros?\b",
    "GBP": r"英镑|£|\bGBP\b",
    "元": r"(?<![单單])元(?![旦月])|[¥￥]|人民币|\b(?:RMB|CNY)\b",
}
_STATED = re.compile(
    r"(?i)(?:单位|單位|\bunits?)\s*[:：]\s*[万千]?(吨|公斤|千克|克|斤|kg|g|t|tonnes?|tons?|lbs?)\b"
)


def unit_in(text: str) -> str:
    """The unit that the text states, such as "万 元", " USD" or "thousands ". Returns "" if it states none."""
    scale, currency = (
        next((name for name, pattern in kinds.items() if re.search(pattern, text, re.IGNORECASE)), "")
        for kinds in (_SCALES, _CURRENCIES)
    )
    currency = currency or (found[1] if (found := _STATED.search(text)) else "")
    return f"{scale} {currency}" if scale or currency else ""
