"""Base classes for the immutable records in codeact's public interface."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from codeact.errors import UsageError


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
            raise UsageError(f"{type(self).__name__}: {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Say in one line what pydantic refused."""
    problems = []
    for problem in error.errors():
        field = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{field}: {message}" if field else message)
    return "; ".join(problems)
