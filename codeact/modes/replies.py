"""Where a task gets the model's replies from, and how a reply with code is read."""

from collections.abc import Callable
from typing import NamedTuple

from codeact.models.completions import Completion
from codeact.models.parsing.replies import parse_reply
from codeact.models.usage import Usage
from codeact.modes.prompts.conversation import PromptMessage


class ModelReply(NamedTuple):
    """The model's next message in a conversation, with its reasoning and its cost."""

    message: PromptMessage
    reasoning: str
    usage: Usage


class StructuredReply(NamedTuple):
    """A structured reply as JSON, with its cost. `json` is `None` if the reply could not be parsed."""

    json: str | None
    usage: Usage


class ReplySource:
    """Gets each reply by calling `ask`, which asks the model. A subclass may record replies or supply its own.

    `key` is the log key of the step that needs the reply.
    """

    def message(self, key: str, ask: Callable[[], ModelReply]) -> ModelReply:
        """The next message of a conversation."""
        return ask()

    def structured(self, key: str, ask: Callable[[], StructuredReply]) -> StructuredReply:
        """A structured reply, outside any conversation."""
        return ask()


def read_cells(completion: Completion) -> PromptMessage:
    """Parse a reply into a message that holds its Python cells."""
    reply = parse_reply(completion.text, cut_off=completion.cut_off)
    return PromptMessage(role="assistant", text=reply.text, kind=reply.kind, cells=tuple(reply.cells))
