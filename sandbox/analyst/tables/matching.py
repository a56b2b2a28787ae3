"""Finds the values in tables that a question refers to, so that the model need not guess their spelling."""

import re
import unicodedata
from collections import Counter
from typing import Any

import pandas as pd

_MAX_VALUES, _MAX_LENGTH = 200_000, 80
_MAX_MATCHES, _MAX_A_COLUMN = 10, 4
# A word is rare if at most this many values contain it. A more common word does not identify a value.
_RARE = 3
_CHINESE = "㐀-鿿"
_TERM = re.compile(rf"(?=([{_CHINESE}]{{2}}))|([^\W_{_CHINESE}]+)")
_COMMON = re.compile(
    r"an?|and|are|as|at|by|for|from|in|is|it|no|not|of|on|or|the|to|was|with|.|\d{1,2}"
    r"|after|before|each|first|have|last|many|more|most|much|only|other|than|that|this|were|what|when|which"
    r"|多少|什么|哪个|一下|是多|请问|公司"
)


def matching_values(tables: dict[str, Any], question: str) -> list[list[str]]:
    """The best matches, each as its table, column and value."""
    asked, found, room = _terms(question), [], _MAX_VALUES
    for name, table in tables.items():
        for column, cells in table.items() if isinstance(table, pd.DataFrame) else ():
            if cells.dtype.kind != "O" or room <= 0:
                continue
            every = cells.unique()[:room] if cells.dtype == "str" else cells
            texts = dict.fromkeys(v for v in every.tolist() if isinstance(v, str) and len(v) <= _MAX_LENGTH)
            values, room = list(texts)[:room], room - len(texts)
            found += [(score, name, str(column), value) for score, value in _best(values, asked)]
    return [match for _, *match in sorted(found, key=lambda item: -item[0][0])[:_MAX_MATCHES]]


def _best(values: list[str], asked: set[str]) -> list[tuple[tuple[float, int], str]]:
    """The values that best match the question's terms, with their scores.

    A value matches if the question has most of its terms, or a third of them including a rare one, or two rare
    ones.
    """
    sharing = {value: terms for value in values if (terms := _terms(value)) & asked}
    uses = Counter(term for terms in sharing.values() for term in terms & asked)
    scored = []
    for value, terms in sharing.items():
        shared = terms & asked
        share, rare = len(shared) / len(terms), sum(uses[term] <= _RARE for term in shared)
        if share > 0.6 or (rare and share >= 1 / 3) or rare > 1:
            scored.append(((share, len(shared)), value))
    return sorted(scored, key=lambda item: item[0], reverse=True)[:_MAX_A_COLUMN]


def _terms(text: str) -> set[str]:
    """The words of a text. Chinese has no spaces, so each pair of adjacent characters counts as a word."""
    plain = re.sub(
        rf"(?<=[{_CHINESE}])\s+(?=[{_CHINESE}])", "", unicodedata.normalize("NFKC", text).casefold()
    )
    terms = (pair or word for pair, word in _TERM.findall(plain))
    return {term.removesuffix("s") for term in terms if not _COMMON.fullmatch(term)}
