"""Recognises a cell that only puts a question, for which nobody needs to be asked permission."""

import re

_QUESTION = re.compile(
    r"""(print\()?ask_user\((?:question=)?(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")\)(?(1)\))"""
)


def only_asks(code: str) -> bool:
    return bool(_QUESTION.fullmatch(code.strip()))
