"""What goes into a batch."""

import json
import keyword
import os
import unicodedata
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, StrictInt, StrictStr, field_validator, model_validator
from pydantic_core import PydanticSerializationError, to_jsonable_python

from codeact.runtime.sandbox import check_code
from codeact.values import Options

MAX_INPUT_BYTES = 8_000_000
_MAX_ID = 200

JobId = StrictInt | StrictStr


class Job(Options):
    """`code`, whose variable `result` is its value, or a `task` for the agent.

    `inputs` become variables, by way of JSON. With a pydantic class as `output`, the value is an instance of it.
    `id` defaults to the job's position.
    """

    code: str | None = None
    task: str | None = None
    inputs: dict[str, Any] = {}
    files: tuple[Path, ...] = ()
    output: type[BaseModel] | None = None
    id: JobId | None = None

    def __init__(
        self,
        code: str | None = None,
        task: str | None = None,
        inputs: Any = None,
        files: Any = (),
        output: type[BaseModel] | None = None,
        id: int | str | None = None,
        **unknown: Any,
    ) -> None:
        paths = [files] if isinstance(files, str | os.PathLike) else files or ()
        given = {} if inputs is None else inputs
        super().__init__(code=code, task=task, inputs=given, files=paths, output=output, id=id, **unknown)

    @field_validator("inputs")
    @classmethod
    def _as_data(cls, inputs: dict[str, Any]) -> dict[str, Any]:
        """A copy, so that a dict which the caller fills again for the next job does not change this one."""
        plain, size = {}, 0
        for name, value in inputs.items():
            if not is_variable(name):
                raise ValueError(f"{name!r} cannot be a Python variable. Rename it")
            try:
                text = json.dumps(value, default=_plain, ensure_ascii=False)
                size += len(text.encode())
            except (TypeError, ValueError, RecursionError) as error:
                raise ValueError(f"{name} cannot cross as JSON ({error}). Give it as a file") from None
            plain[name] = json.loads(text)
        if size > MAX_INPUT_BYTES:
            raise ValueError(f"{size:,} bytes are over the limit of {MAX_INPUT_BYTES:,}. Give a file")
        return plain

    @field_validator("id", mode="before")
    @classmethod
    def _plain_id(cls, given: Any) -> Any:
        given = given.item() if hasattr(given, "item") else given
        if given is not None and (type(given) not in (int, str) or not 0 < len(str(given)) <= _MAX_ID):
            raise ValueError(f"give a whole number, or text of 1 to {_MAX_ID} characters")
        str(given).encode()
        return given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.code is None) == (self.task is None):
            raise ValueError("give either `code` or `task`")
        if self.task is not None and not self.task.strip():
            raise ValueError("the task is empty. Say in words what to do")
        check_code(self.code or self.task or "")
        return self


def is_variable(name: str) -> bool:
    # Python reads names in this normal form, so code could not reach one that is spelled otherwise.
    normal = unicodedata.is_normalized("NFKC", name)
    return name.isidentifier() and normal and not keyword.iskeyword(name) and not name.startswith("__")


def _plain(value: Any) -> object:
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if hasattr(value, "to_dict"):
        return value.to_dict("records") if hasattr(value, "columns") else value.tolist()
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        return (value.astype("M8[us]") if str(value.dtype) == "datetime64[ns]" else value).tolist()
    if isinstance(value, set | frozenset):
        # In one order, or the job would look changed to the next process.
        return sorted(value, key=repr)
    if isinstance(value, range):
        return list(value)
    if not isinstance(value, bytes | bytearray):
        try:
            return to_jsonable_python(value, inf_nan_mode="constants")
        except PydanticSerializationError:
            pass
    raise TypeError(f"it holds a value of type {type(value).__name__}")
