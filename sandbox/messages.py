"""Messages as data, for text that the host shows to a person. This is the sending half of `codeact.messages`.

A `Message` is a `str` that holds the English text. `to_data` turns it into the id and values that the host translates.
"""

import re
from collections.abc import Iterable
from typing import Any, Self

_PLACEHOLDER = re.compile(r"\{(\w+)(!r)?(?::([^{}]*))?\}")


class Message(str):
    """Text for a person, as in `Message("It has {count:,} pages.", count=count)`. Each value appears once."""

    data: dict[str, Any]
    _values: dict[str, object]

    def __new__(cls, id: str, /, **values: object) -> Self:
        texts = {name: str(value) for name, value in values.items()}
        for name, as_repr, spec in _PLACEHOLDER.findall(id):
            if name in values and (as_repr or spec):
                texts[name] = format(repr(values[name]) if as_repr else values[name], spec)
        self = super().__new__(cls, _PLACEHOLDER.sub(lambda place: texts.get(place[1], place[0]), id))
        self.data, self._values = {"id": id, "values": to_data(texts)}, values
        return self

    def with_values(self, **values: object) -> "Message":
        """The same message, with values for the placeholders that were left unfilled when it was made."""
        return Message(self.data["id"], **self._values, **values)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        # Saved variables never hold a message, only its English text.
        return str, (english(self),)

    def __str__(self) -> str:
        # This lets `str(error)` return the message that the error was raised with.
        return self


def plural(one: str, many: str, count: int, /, **values: object) -> Message:
    """A message about a number of things, as in `plural("{count} row", "{count:,} rows", 2000)`."""
    wording = one if count == 1 else many
    message = Message(wording, count=count, **values)
    message.data |= {"id": one, "plural": [many, count]}
    return message


def joined(parts: Iterable[str | None], separator: str = " ") -> str:
    """Join messages and plain text without losing the messages. Parts that are empty or `None` are left out."""
    kept = [part for part in parts if part]
    if len(kept) < 2:
        return kept[0] if kept else ""
    message = str.__new__(Message, separator.join(kept))
    message.data = {"id": "", "values": {"separator": to_data(separator)}, "parts": to_data(kept)}
    return message


def english(text: str) -> str:
    """A message's English text as an ordinary `str`, for anything that a cell can see."""
    return "".join(iter(text))


def clipped(text: str, limit: int) -> str:
    """At most `limit` characters of valid Unicode. A message stays a message unless it has to be changed."""
    short = text[:limit].encode(errors="replace").decode()
    return text if short == text else short


def to_data(value: Any) -> Any:
    """The value with each message in it, at any depth, replaced by its JSON data."""
    if isinstance(value, dict):
        return {key: to_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    return value.data if isinstance(value, Message) else value
