"""The replies of one attempt at a task, from which the session repeats that attempt through its own gate."""

from collections.abc import Iterable

from pydantic import BaseModel

from codeact.modes.prompts.conversation import PromptMessage
from codeact.runtime.blobs import digest_of
from codeact.store.states import Outcome


class Recording(BaseModel):
    """What the model replied at each step, and a hash of what came of each cell. All are by their keys in the log."""

    replies: dict[str, PromptMessage] = {}
    reasoning: dict[str, str] = {}
    structured_replies: dict[str, str | None] = {}
    outcomes: dict[str, str] = {}

    def add(self, outcome: Outcome) -> None:
        """Record what came of a cell."""
        self.outcomes[outcome.key] = _hash(outcome)

    def fits(self, outcomes: Iterable[Outcome]) -> bool:
        """Whether these cells went as in the attempt. After one that did not, its later replies no longer apply."""
        return all(self.outcomes.get(outcome.key) == _hash(outcome) for outcome in outcomes)


def _hash(outcome: Outcome) -> str:
    cell = outcome.cell
    seen = (cell.status, cell.stdout, cell.value, cell.error and cell.error.message) if cell else ()
    return digest_of(ascii((outcome.status, outcome.code, *seen)).encode())
