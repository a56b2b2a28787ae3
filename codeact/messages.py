"""Messages as data: an id and its values, which are put into words where they are shown.

The id is the English wording, with a `{name}` for each value, as in gettext. A `Message` is also a `str` that holds the
English text, which is what programs and models get. `codeact.language.translate` gives it in the reader's language.

Any operation on strings, such as `str`, an f-string or `strip`, returns plain English text. To build a longer message,
pass the parts as values of another `Message`, or use `joined`.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

if TYPE_CHECKING:
    from pydantic import GetCoreSchemaHandler, SerializationInfo

#: A value's place in an id, such as `{path}`, `{name!r}` or `{count:,}`. Other braces are ordinary text.
PLACEHOLDER = re.compile(r"\{(\w+)(!r)?(?::([^{}]*))?\}")
#: With this as pydantic's `context`, a `Text` field is written as its id and values instead of its English.
AS_DATA = {"messages": "data"}
_MAX_DEPTH, _MAX_SEPARATOR = 20, 10


class Message(str):
    """Text that codeact wrote for a person, as in `Message("Cannot read {path}.", path=path)`.

    Values are never translated, unless they are messages themselves. Each value appears once in the id.
    """

    id: str
    values: dict[str, str]
    #: For a message that `plural` made: the id of its plural form, and the number that chooses the form.
    plural: tuple[str, int] | None
    #: For a message that `joined` made: its parts. The separator is then the only value.
    parts: tuple[str, ...]

    def __new__(cls, id: str, /, **values: object) -> Self:
        return cls._make(id, _formatted(id, values))

    @classmethod
    def _make(
        cls,
        id: str,
        values: dict[str, str],
        plural: tuple[str, int] | None = None,
        parts: tuple[str, ...] = (),
    ) -> Self:
        wording = plural[0] if plural and plural[1] != 1 else id
        self = super().__new__(cls, values["separator"].join(parts) if parts else fill(wording, values))
        self.id, self.values, self.plural, self.parts = id, values, plural, parts
        return self

    def __reduce__(self) -> tuple[Callable[[object], str], tuple[object]]:
        return from_data, (to_data(self),)


def text_of(value: object) -> str:
    """Like `str`, but a message stays a message, also when it is the argument of an exception."""
    text = str(value)
    inner = value.args[0] if isinstance(value, BaseException) and len(value.args) == 1 else value
    return inner if isinstance(inner, Message) and inner == text else text


def plural(one: str, many: str, count: int, /, **values: object) -> Message:
    """A message about a number of things, as in `plural("{count} row", "{count:,} rows", 2000)`."""
    return Message._make(
        one, _formatted(one if count == 1 else many, values | {"count": count}), (many, count)
    )


def joined(parts: Iterable[str | None], separator: str = " ") -> str:
    """Join messages and plain text without losing the messages. Parts that are empty or `None` are left out."""
    kept = tuple(part for part in parts if part)
    if len(kept) == 1:
        return kept[0]
    if not kept or not any(isinstance(part, Message) for part in (*kept, separator)):
        return separator.join(kept)
    return Message._make("", {"separator": separator}, parts=kept)


def transformed(text: str, change: Callable[[str], str]) -> str:
    """Return `change(text)`. The result is still a message if changing only its values gives the same text."""
    changed = change(text)
    if not isinstance(text, Message):
        return changed
    values = {name: transformed(value, change) for name, value in text.values.items()}
    parts = tuple(transformed(part, change) for part in text.parts)
    message = Message._make(text.id, values, text.plural, parts)
    return message if message == changed else changed


def fill(wording: str, values: Mapping[str, str]) -> str:
    """Put each value in its place."""
    return PLACEHOLDER.sub(lambda place: values.get(place[1], place[0]), wording)


def to_data(text: str) -> str | dict[str, Any]:
    """A message as JSON data. Plain text stays as it is."""
    if not isinstance(text, Message):
        return text
    data = {
        "values": {name: to_data(value) for name, value in text.values.items()},
        "plural": text.plural,
        "parts": [to_data(part) for part in text.parts],
    }
    return {"id": text.id, **{key: value for key, value in data.items() if value}}


def from_data(data: object, depth: int = 0) -> str:
    """The reverse of `to_data`. Raises `ValueError` for anything else, since data may come from a container."""
    if isinstance(data, str):
        return data
    forms: Any
    match {"values": {}, "plural": None, "parts": []} | data if isinstance(data, dict) else None:
        case {
            "id": str(id),
            "values": dict(given),
            "plural": None | [str(), int()] as forms,
            "parts": list(listed),
        } if depth < _MAX_DEPTH:
            values = {name: from_data(value, depth + 1) for name, value in given.items()}
            parts = tuple(from_data(part, depth + 1) for part in listed)
            # These two checks keep the text from being much longer than the data.
            repeats: bool = repeats_a_value(id) or bool(forms and repeats_a_value(forms[0]))
            has_separator = "separator" in values and len(values["separator"]) <= _MAX_SEPARATOR
            if not repeats and (has_separator or not parts):
                return Message._make(id, values, (forms[0], forms[1]) if forms else None, parts)
    raise ValueError("it is neither text nor a message")


def repeats_a_value(wording: str) -> bool:
    """Whether the wording has two places for the same value, which no message may."""
    names = [place[1] for place in PLACEHOLDER.finditer(wording)]
    return len(names) != len(set(names))


def _formatted(wording: str, values: Mapping[str, object]) -> dict[str, str]:
    """Each value as text, in the format that its place asks for."""
    texts = {name: text_of(value) for name, value in values.items()}
    for name, as_repr, spec in PLACEHOLDER.findall(wording):
        if name in values and (as_repr or spec):
            texts[name] = format(repr(values[name]) if as_repr else values[name], spec)
    return texts


def _serialized(text: str, info: "SerializationInfo") -> Any:
    return to_data(text) if info.context == AS_DATA else str(text)


def _validated(data: object) -> str:
    return from_data(data)


class _KeepsMessages:
    """Tells pydantic how to handle a `Text`. It imports pydantic only when used, so that `codeact --help` need not."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: "GetCoreSchemaHandler") -> Any:
        from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

        hooks = PlainValidator(_validated), PlainSerializer(_serialized), WithJsonSchema({"type": "string"})
        return handler.generate_schema(Annotated[str, *hooks])


#: The type of a model's field that may hold a `Message`. A field of type `str` would keep only the English.
Text = Annotated[str, _KeepsMessages]
