"""Base classes for the immutable records in codeact's public interface."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from codeact.errors import UsageError
from codeact.messages import Message, joined, text_of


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
            raise UsageError(
                _about(self.model_config.get("title") or type(self).__name__, explain(error))
            ) from None


def explain(error: ValidationError) -> str:
    """Describe a validation error in one line. The common reasons, and our own validators', are translatable."""
    problems = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        message = _reason(problem["type"], problem.get("ctx", {}), problem["input"]) or problem["msg"]
        problems.append(_about(field, message) if field else message)
    return joined(problems, "; ")


def _reason(kind: str, details: dict[str, Any], given: object) -> str | None:
    """The reason for one of pydantic's errors, by the error's type. Returns `None` for the rarer types."""
    match kind:
        case "value_error":
            return text_of(details["error"])
        case "literal_error":
            return Message(
                "Input should be {expected}, not {given}",
                expected=details["expected"],
                given=repr(given)[:50],
            )
        case "greater_than":
            return Message("Input should be greater than {limit:.15g}", limit=details["gt"])
        case "greater_than_equal":
            return Message("Input should be greater than or equal to {limit:.15g}", limit=details["ge"])
        case "less_than_equal":
            return Message("Input should be less than or equal to {limit:.15g}", limit=details["le"])
        case "int_type" | "int_parsing" | "int_from_float":
            return Message("Input should be a valid integer")
        case "float_type" | "float_parsing":
            return Message("Input should be a valid number")
        case "bool_type" | "bool_parsing":
            return Message("Input should be a valid boolean")
        case "string_type":
            return Message("Input should be a valid string")
        case "missing":
            return Message("Field required")
        case "extra_forbidden":
            return Message("Extra inputs are not permitted")
    return None


def _about(subject: str, problem: str) -> Message:
    return Message("{subject}: {problem}", subject=subject, problem=problem)
