"""The field type for text that a container sends for a person to read: a plain string or a message."""

import json

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from codeact.messages import from_data

# A message's JSON also holds its id and the names of its values, so it may be this many times as long as its text.
_DATA_FACTOR = 8


class AtMost:
    """Limits the length of an untrusted `Text` field, as in `Annotated[Text, AtMost(1000)]`."""

    def __init__(self, characters: int) -> None:
        self._characters = characters

    def __get_pydantic_core_schema__(self, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._checked, handler(source))

    def _checked(self, data: object) -> str:
        # The data is measured before it is parsed, since it can hold large values that its text never shows.
        size = 0 if isinstance(data, str) else len(json.dumps(data, ensure_ascii=False))
        if size > _DATA_FACTOR * self._characters or len(text := from_data(data)) > self._characters:
            raise ValueError(f"the text is longer than {self._characters} characters")
        return text
