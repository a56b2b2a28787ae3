"""Base classes for the immutable records in codeact's public interface."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from codeact.errors import UsageError
from codeact.messages import Message, joined


class Value(BaseModel):
    """An immutable record that codeact returns to the caller."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")


class Options(Value):
    """An immutable record that the caller fills in. A wrong or unknown field raises `UsageError`."""

    model_config = ConfigDict(extra="forbid")

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise UsageError(_about(type(self).__name__, explain(error))) from None


def explain(error: ValidationError) -> str:
    """Describe a validation error in one line. A `Message` that a validator raised stays translatable."""
    problems = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        raised = problem.get("ctx", {}).get("error") if problem["type"] == "value_error" else None
        message = problem["msg"] if raised is None else str(raised)
        problems.append(_about(field, message) if field else message)
    return joined(problems, "; ")


def _about(subject: str, problem: str) -> Message:
    return Message("{subject}: {problem}", subject=subject, problem=problem)
