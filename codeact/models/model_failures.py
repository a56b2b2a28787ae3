"""Sort what a call to a model raised into what the caller can cure, what may pass, and the rest."""

import re

from codeact.errors import CodeActError, ModelError
from codeact.models.completions import NoToolCalling, PromptTooLong
from codeact.models.providers import Provider

_TOO_LONG = re.compile(
    r"context[ _](?:length|window|size)|(?:prompt|input) (?:is )?too long|input length|too many tokens", re.I
)
_NO_TOOLS = re.compile(
    r"not support (?:tool|function)|(?:tool|function)[\w ]{0,20} (?:not supported|unsupported)"
    r"|tool.choice.{0,10} requires|tools param requires",
    re.I,
)
_TRANSPORT = re.compile("Connection|Timeout|TransportError|JSONDecodeError|Incomplete|APIError|ResponseError")


class Passing(ModelError):
    """A failure that another try may not meet."""


def diagnose(error: BaseException, provider: Provider, *, sent_tools: bool) -> BaseException:
    """The exception to raise in place of `error`."""
    if isinstance(error, CodeActError) or not isinstance(error, Exception):
        return error
    status = getattr(error, "status_code", None)
    status = status if isinstance(status, int) and status >= 400 else None
    said = _words(error)
    # This error quotes the model's own words, which could be mistaken for any of the others.
    if "error parsing tool call" not in said:
        if sent_tools and (isinstance(error, NotImplementedError) or _NO_TOOLS.search(said)):
            return NoToolCalling(f"{provider.label} has no tool calling: {said}")
        if status == 413 or (status != 429 and _TOO_LONG.search(said)):
            return too_long(provider, said)
    if advice := provider.advice(error, status):
        return ModelError(advice)
    if status:
        passing = status >= 500 or status in (408, 429)
    else:
        passing = any(_TRANSPORT.search(kind.__name__) for kind in type(error).__mro__)
    return (Passing if passing else ModelError)(f"{provider.label} failed: {said}")


def _words(error: Exception) -> str:
    """OpenAI's client leaves out the server's reason unless it has OpenAI's own shape."""
    said, body = str(error), getattr(error, "body", None)
    reason = body.get("message", body) if isinstance(body, dict) else body
    if reason and str(reason) not in said:
        said += f" - {reason}"
    return " ".join(said.split())[:300] or type(error).__name__


def too_long(provider: Provider, evidence: str) -> PromptTooLong:
    return PromptTooLong(
        f"The prompt is too long for {provider.label}: {evidence}. "
        "Shorten it, or set CODEACT_CONTEXT to a window that the model has."
    )
