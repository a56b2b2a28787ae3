"""What a recipe holds. It is untrusted, and has no place for a tool, a policy, a mount or a network."""

import keyword
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue
from pydantic_core import to_jsonable_python

from codeact.errors import RecipeError
from codeact.messages import Message
from codeact.text import listed

FORMAT = 1
Kind = Literal["number", "date", "text", "other"]


def _variable(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(Message("{name!r} cannot be a Python variable", name=name))
    return name


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Column(_Part):
    """`typical` is the rough size of its numbers. `values` are those of its values that the code names."""

    name: str
    type: Kind
    unit: str = ""
    typical: float | None = Field(None, gt=0)
    values: tuple[str, ...] = ()


class Input(_Part):
    """An input as it was. Its `role` is the variable that holds its table, or `file` and a number if it has none."""

    role: Annotated[str, Field(pattern=r"^(df|rel|chunks|file)[0-9]{0,4}$")]
    file: str
    table: str | None = None
    #: Of its bytes, to tell the very same file.
    checksum: str = ""
    unit: str = ""
    #: Of the way to read it. It is there only if the code reads the file by itself, and so needs that to stay.
    layout: str = ""
    #: The doubts about reading it that there were then too.
    accepted: tuple[str, ...] = ()
    columns: tuple[Column, ...] = ()


class Step(_Part):
    """A cell. `question` is set on the first of each question's, and with `result` its output is the answer."""

    code: str
    question: str = ""
    result: bool = False
    accept_warnings: bool = False
    #: The figures in its code that were typed in from earlier results.
    copied: tuple[str, ...] = ()


class Recipe(_Part):
    """`loading` is how the inputs were read then. It is for Jupyter, and a replay never runs it."""

    inputs: tuple[Input, ...] = ()
    parameters: dict[Annotated[str, AfterValidator(_variable)], JsonValue] = {}
    seed: int | None = Field(None, ge=0)
    loading: str = ""
    steps: tuple[Step, ...] = ()

    def with_parameters(self, given: Mapping[str, Any]) -> "Recipe":
        """The recipe with other values for some of its parameters."""
        if unknown := [str(name) for name in given if name not in self.parameters]:
            known = (
                Message("Its parameters are: {parameters}.", parameters=listed(list(self.parameters)))
                if self.parameters
                else Message("It has none.")
            )
            raise RecipeError(
                Message("The recipe has no parameter {unknown!r}. {known}", unknown=unknown[0], known=known)
            )
        try:
            values = to_jsonable_python(dict(given))
        except ValueError:
            raise RecipeError(
                Message("A recipe's parameters are plain values: text, numbers, lists and dicts.")
            ) from None
        return self.model_copy(update={"parameters": self.parameters | values})


class Replay(_Part):
    """A recipe with all that one run of it was given.

    `roles` names the files of some inputs. `preferred` are files that come before the session's other inputs.
    """

    recipe: Recipe
    roles: dict[str, tuple[str, ...]] = {}
    preferred: tuple[str, ...] = ()
    force: bool = False
    repair: bool = False


def parameters_code(parameters: Mapping[str, object]) -> str:
    """Python that sets the parameters."""
    return "\n".join(f"{name} = {value!r}" for name, value in parameters.items())
