"""Understands the words that people type at a prompt, in English or with a Chinese input method."""

import unicodedata

YES = {"y", "yes", "是", "是的", "好", "好的", "同意", "批准", "确认", "确定", "可以"}
NO = {"n", "no", "否", "不", "不是", "不要", "不行", "不同意", "拒绝"}


def typed_word(text: str) -> str:
    """The text in lower case, with full-width letters made plain and without a final Chinese full stop."""
    return unicodedata.normalize("NFKC", text).strip().removesuffix("。").lower()
