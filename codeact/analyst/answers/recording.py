"""Records the model's replies during an attempt, so that the session can repeat the attempt through its own gate."""

from collections.abc import Callable, Iterable

from pydantic import BaseModel

from codeact.models.usage import Usage
from codeact.modes.hooks import Checked
from codeact.modes.prompts.conversation import PromptMessage
from codeact.modes.replies import ModelReply, ReplySource, StructuredReply
from codeact.runtime.blobs import digest_of
from codeact.store.states import Outcome


class Recording(BaseModel):
    """The model's reply at each step, a hash of each cell's outcome, and the extensions' objections, by log key."""

    replies: dict[str, PromptMessage] = {}
    reasoning: dict[str, str] = {}
    structured_replies: dict[str, str | None] = {}
    outcomes: dict[str, str] = {}
    objections: dict[str, Checked] = {}

    def add_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        """Record how these cells ended."""
        self.outcomes |= {outcome.key: _hash(outcome) for outcome in outcomes}

    def fits(self, outcomes: Iterable[Outcome]) -> bool:
        """Whether these cells ended as they did in the attempt. If not, its later replies do not apply."""
        return all(self.outcomes.get(outcome.key) == _hash(outcome) for outcome in outcomes)


class Recorder(ReplySource):
    """Asks the model, and keeps each reply in `recording`."""

    def __init__(self) -> None:
        self.recording = Recording()

    def message(self, key: str, ask: Callable[[], ModelReply]) -> ModelReply:
        reply = ask()
        self.recording.replies[key], self.recording.reasoning[key] = reply.message, reply.reasoning
        return reply

    def structured(self, key: str, ask: Callable[[], StructuredReply]) -> StructuredReply:
        reply = ask()
        self.recording.structured_replies[key] = reply.json
        return reply


class Playback(ReplySource):
    """Supplies the recorded replies for as long as the cells end as they did, and asks the model after that."""

    def __init__(self, recording: Recording, outcomes: Callable[[], Iterable[Outcome]]) -> None:
        self._recording, self._outcomes = recording, outcomes

    def message(self, key: str, ask: Callable[[], ModelReply]) -> ModelReply:
        recording = self._recording
        if key in recording.replies and recording.fits(self._outcomes()):
            return ModelReply(recording.replies[key], recording.reasoning.get(key, ""), Usage())
        return ask()

    def structured(self, key: str, ask: Callable[[], StructuredReply]) -> StructuredReply:
        recording = self._recording
        if key in recording.structured_replies and recording.fits(self._outcomes()):
            return StructuredReply(recording.structured_replies[key], Usage())
        return ask()


def _hash(outcome: Outcome) -> str:
    cell = outcome.cell
    seen = (cell.status, cell.stdout, cell.value, cell.error and cell.error.message) if cell else ()
    return digest_of(ascii((outcome.status, outcome.code, *seen)).encode())
