"""The profiles of input files, as the sandbox sends them. They are untrusted, so each field is checked."""

import ast
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from codeact.messages import Message, Text, to_data
from codeact.values import Value

MAX_PROFILES = 1500
_MAX_LINE, _MAX_MESSAGE_DATA = 300, 3000
_NAME = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|\b((?:df|rel|chunks)[0-9]*)\b""")


def _first(count: int) -> BeforeValidator:
    return BeforeValidator(lambda value: value[:count] if isinstance(value, list | tuple | str) else value)


def _one_line(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _short_line(text: str) -> str:
    """Limit text to one short line. A message stays translatable unless it has to be changed."""
    line = _one_line(text[:_MAX_LINE])
    # A message can hold large values that its English text never shows.
    return text if line == text and len(str(to_data(text))) <= _MAX_MESSAGE_DATA else line


def _python(source: str) -> str:
    """Accept only valid Python that cannot close its code fence and so add text to the prompt."""
    if any(not line.isprintable() or line.lstrip().startswith(("```", "~~~")) for line in source.split("\n")):
        raise ValueError("not plain source")
    try:
        ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("not Python") from None
    return source


_Name = Annotated[str, _first(1000)]
_Line = Annotated[str, _first(_MAX_LINE), AfterValidator(_one_line)]
_Sentence = Annotated[Text, AfterValidator(_short_line)]
_Source = Annotated[str, Field(max_length=200_000), AfterValidator(_python)]
_Count = Annotated[int, Field(ge=0, lt=10**18)]


class Column(Value):
    """One column. `missing` is None when some values are missing but they were not counted."""

    name: _Name
    type: Annotated[str, Field(pattern=r"^[a-z0-9-]{1,20}$")]
    missing: _Count | None = 0
    samples: Annotated[tuple[Annotated[str, _first(40)], ...], _first(6)] = ()
    complete: bool = False
    """Whether `samples` holds every distinct value."""


class Doubt(Value):
    """A reason why a table may be wrong. `columns` is empty if the doubt is about the whole table."""

    text: _Sentence
    columns: Annotated[tuple[_Name, ...], _first(500)] = ()


class Profile(Value):
    """The description of one table in an input file or, when `call` is empty, of a file with no table."""

    path: _Name
    table: _Name | None = None
    """The sheet or table, in a file that has several."""
    size: _Count | None = None
    sources: Annotated[tuple[_Name, ...], _first(MAX_PROFILES)] = ()
    """The input files that the table comes from, if they are documents or an archive."""
    call: _Source = ""
    """Python code, including its imports, that loads the table into `variable`."""
    set_aside: _Source = ""
    """Python code that puts the rows that `call` leaves out into `df`."""
    variable: Annotated[str, Field(pattern=r"^(df|rel|chunks)[0-9]{0,4}$")] = "df"
    rows: _Count | None = None
    estimated: bool = False
    width: _Count = 0
    columns: Annotated[tuple[Column, ...], _first(500)] = ()
    cells: Annotated[tuple[tuple[_Line, ...], ...], _first(50)] = ()
    """Every row of a small table."""
    changes: Annotated[tuple[_Sentence, ...], _first(5)] = ()
    """What loading leaves out or renames. These messages are also in `warnings`."""
    unit: _Line = ""
    """The scale and currency that the table's title states, as in "万 元". `units` has the same for each column."""
    units: dict[_Name, _Line] = {}
    plain_read: _Line = ""
    """What goes wrong if the file is read with pandas' defaults instead of `call`. This text is for the model."""
    needs_only_format: bool = False
    """Whether the right encoding and separator are all that pandas needs to read the file correctly."""
    warnings: Annotated[tuple[_Sentence, ...], _first(20)] = ()
    doubts: Annotated[tuple[Doubt, ...], _first(20)] = ()
    """The warnings that mean that the table may be wrong or incomplete. The others only say how it was read."""
    notes: Annotated[tuple[_Sentence, ...], _first(5)] = ()
    about: _Sentence = ""
    """A short description of a file that holds no table."""
    error: _Sentence = ""
    """Why the file cannot be read."""
    unlisted: _Count = 0
    """How many files after this one have no profile at all."""


def read_profiles(raw: object) -> list[Profile]:
    """Validate the profiles that the sandbox sent. Never raises."""
    items = raw[:MAX_PROFILES] if isinstance(raw, list) else []
    return [profile for item in items if (profile := _read(item))]


def _read(item: object) -> Profile | None:
    if not isinstance(item, dict):
        return None
    for fields in (item, {"path": item.get("path"), "about": Message("not examined")}):
        try:
            return Profile.model_validate(fields)
        except ValidationError:
            continue
    return None


def renamed(call: str, old: str, new: str) -> str:
    """Rewrite a loading call so that it uses the variable `new` instead of `old`."""
    return _NAME.sub(lambda match: new if match[1] == old else match[0], call)
