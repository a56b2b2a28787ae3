"""What can be a step of a pattern."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel
from pydantic_core import to_jsonable_python

from codeact.agent import Agent
from codeact.errors import UsageError
from codeact.session.session import Session

Step: TypeAlias = "Callable[..., Any] | BaseChatModel | Agent | Session | Prompted | Forked | str"


@dataclass(frozen=True)
class Prompted:
    step: Step
    template: str

    def filled(self, value: object) -> str:
        text = as_text(value)
        if "{input}" in self.template:
            return self.template.replace("{input}", text)
        return f"{self.template}\n\n{text}".strip()


@dataclass(frozen=True)
class Forked:
    session: Session


def prompt(step: Step, template: str) -> Prompted:
    """Give `step` the template, with its input in place of `{input}` or else after it. Other braces stay."""
    check_steps([step])
    return Prompted(step, template)


def forked(session: Session) -> Forked:
    """A step that gives its task to a fork of the session, and leaves the session itself as it is."""
    if not isinstance(session, Session):
        raise UsageError(f"Only a session can be forked, not {type(session).__name__}.")
    return Forked(session)


def check_steps(steps: Iterable[object]) -> None:
    """Before anything runs, so that a wrong last step does not waste the others' work."""
    for step in steps:
        if not (
            callable(step) or isinstance(step, BaseChatModel | Agent | Session | Prompted | Forked | str)
        ):
            raise UsageError(f"A step is a function, a model, an agent or a session, not {step!r:.80}.")


def is_function(step: Step) -> bool:
    return callable(step) and not isinstance(step, BaseChatModel)


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)
