"""What a session tells its listeners. Tokens, outputs and statuses pass; the rest are also its history."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from codeact.gate.requests import Request
from codeact.runtime.cell import Cell, Output
from codeact.session.results import Result
from codeact.values import Value


class TaskEvent(Value):
    """A task begins. For the caller's own code, `own_code` is true and `text` is the code."""

    type: Literal["task"] = "task"
    text: str
    own_code: bool = False


class TokenEvent(Value):
    type: Literal["token"] = "token"
    text: str


class ReplyEvent(Value):
    """A model's whole reply, without its reasoning. It takes the place of the tokens before it."""

    type: Literal["reply"] = "reply"
    text: str


class StatusEvent(Value):
    """Something slow begins, such as a rehearsal."""

    type: Literal["status"] = "status"
    text: str


class CodeEvent(Value):
    """A cell begins to run."""

    type: Literal["code"] = "code"
    code: str


class OutputEvent(Value):
    type: Literal["output"] = "output"
    output: Output


class CellEvent(Value):
    """A cell was committed."""

    type: Literal["cell"] = "cell"
    cell: Cell
    undone: bool = False


class NoteEvent(Value):
    """Something that the user should know: a refusal, an undo, a lost variable, a conflict in the folder."""

    type: Literal["note"] = "note"
    text: str


class PlanStep(Value):
    text: str
    state: Literal["pending", "running", "done", "skipped"] = "pending"
    result: str = ""


class PlanEvent(Value):
    """The whole plan, each time that it or a step's state changes."""

    type: Literal["plan"] = "plan"
    steps: list[PlanStep]


class RequestEvent(Value):
    type: Literal["request"] = "request"
    request: Request


class ResultEvent(Value):
    """Always the last of a stream. In a history, the result has no `cells` or `files`."""

    type: Literal["result"] = "result"
    result: Result


Event = (
    TaskEvent
    | TokenEvent
    | ReplyEvent
    | StatusEvent
    | CodeEvent
    | OutputEvent
    | CellEvent
    | NoteEvent
    | PlanEvent
    | RequestEvent
    | ResultEvent
)
EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="type")])
