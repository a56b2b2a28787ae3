"""Parses a plan that a model or a person wrote."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, RootModel, field_validator, model_validator

from codeact.models.parsing.markup import split
from codeact.models.parsing.structured import read_json

_NUMBER = (
    r"(?:step ?\d++[*_]*+ ?[.:：)-]?|步骤 ?\w[.:：、]?|第\w{1,2}步[.:：、，]?|[(（]?\d++[.)）、:：](?!\d))"
)
_NUMBERED = re.compile(rf"^([ \t]*+)[#*_ -]*+{_NUMBER}[*_]*+[ \t]*+(\S.*)", re.I | re.M)
_BULLETED = re.compile(r"^([ \t]*+)[-*•] ++(\S.*)", re.M)
_TEXT_KEYS = ("step", "description", "task", "text", "action", "title")


def _texts(given: Any) -> Any:
    """The steps as plain strings. A model may give each step as an object that holds its text."""
    if isinstance(given, str):
        return read_lines(given)
    if not isinstance(given, list):
        return [] if given is None else given
    steps: list[Any] = [
        next((item[key] for key in _TEXT_KEYS if isinstance(item.get(key), str)), item)
        if isinstance(item, dict)
        else item
        for item in given
    ]
    return read_lines("\n".join(tidy(steps))) if all(isinstance(step, str) for step in steps) else steps


# The schema for a planner's reply. It has no docstring, because that would be sent to the model as part of the schema.
class Plan(BaseModel):
    steps: list[str] = Field(min_length=1)


class Revision(BaseModel):
    """The steps that are still needed or, with none, the answer."""

    steps: list[str] = Field(validation_alias=AliasChoices("steps", "plan", "remaining"))
    answer: str = Field(validation_alias=AliasChoices("answer", "response", "final_answer"))

    _steps = field_validator("steps", mode="before")(_texts)

    @field_validator("answer", mode="before")
    @classmethod
    def _words(cls, given: object) -> object:
        return "" if given is None else str(given) if isinstance(given, int | float) else given

    @model_validator(mode="before")
    @classmethod
    def _either(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() & {"steps", "plan", "remaining"}:
            return {"final_answer": "", **given}
        if isinstance(given, dict) and given.keys() & {"answer", "response", "final_answer"}:
            return {"remaining": [], **given}
        return given


class _Steps(RootModel[list[str]]):
    _steps = field_validator("root", mode="before")(_texts)


def read_plan(text: str) -> list[str]:
    """The steps in a numbered list, JSON or bullets. Empty if the text has none of these."""
    parts = split(text)
    prose = "\n".join(
        p if isinstance(p, str) else p.body * (p.label in ("", "text", "markdown")) for p in parts
    )
    if steps := _outermost(_NUMBERED, prose):
        return steps
    with suppress(ValueError):
        return read_json(Revision, text).steps
    if steps := _outermost(_BULLETED, prose):
        return steps
    with suppress(ValueError):
        return read_json(_Steps, text).root if re.search(r"^\s*+\[", text, re.M) else []
    return []


def read_lines(text: str) -> list[str]:
    """Read one step from each line of the text, with or without numbers."""
    marks = ((_NUMBERED.match(line) or _BULLETED.match(line), line) for line in text.splitlines())
    return tidy(mark[2] if mark else line for mark, line in marks)


def tidy(steps: Iterable[str]) -> list[str]:
    """The non-empty steps, each collapsed to one line."""
    return [line for step in steps if (line := " ".join(step.split()))]


def numbered(steps: Iterable[str]) -> str:
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))


def _outermost(pattern: re.Pattern[str], text: str) -> list[str]:
    items = pattern.findall(text)
    margin = min((len(indent) for indent, _ in items), default=0)
    # The first line of a reply often loses its indent.
    return tidy(step for indent, step in items if len(indent) <= margin + 1)
