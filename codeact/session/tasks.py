"""A task as it is stored, so that any process can go on with it."""

import secrets

from pydantic import BaseModel, Field

from codeact.models.usage import Spent
from codeact.session.config import Mode
from codeact.session.results import Ending


class Task(BaseModel):
    """With no `mode`, `text` is the caller's own code. `began_at` is the key of the session's state then."""

    key: str = Field(default_factory=lambda: secrets.token_hex(8))
    text: str
    mode: Mode | None
    began_at: str
    plan: list[str] | None = None
    #: The shape of the JSON that the answer must be, if it must.
    output_shape: str | None = None
    #: The profile of the files that came with it. `None` until that is made.
    briefing: str | None = None
    spent: Spent = Spent()
    notes: list[str] = []
    ending: Ending | None = None
