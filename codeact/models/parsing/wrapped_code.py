"""Finds the code in a reply when the model wrote a tool call instead of the Python block that it was asked for."""

import re
from collections.abc import Sequence

from codeact.models.parsing.tool_calls import Parameters, ToolCall, read_calls

_RUNS_PYTHON = re.compile(
    r"python|jupyter|interpreter|(?:run|exec\w*)_?(?:code|cell)|code_?(?:run|exec)|^exec(?:ute)?$", re.I
)
_CODE_ARGUMENTS = ("code", "python", "script", "source")
# Without one of these tags, JSON with a "name" and "arguments" could simply be the answer.
_CALL_TAG = re.compile(r"<tool_call>|<function=|<\|tool_call\|>")


def written_calls(text: str, tools: Parameters) -> Sequence[ToolCall]:
    """The calls that a reply writes as JSON or in tags, either to run Python or to use one of `tools`."""
    if "{" not in text and not _CALL_TAG.search(text):
        return ()
    calls = read_calls(text, {"run_python": ["code"], "python": ["code"], **tools}).calls
    # Calls that cannot be parsed count too. The model meant to make a call, so its reply is not an answer.
    meant = _CALL_TAG.search(text) or all(
        call.name in tools or _RUNS_PYTHON.search(call.name) for call in calls
    )
    return calls if meant else ()


def as_run_python(call: ToolCall) -> ToolCall:
    """If the call asks to run Python, rewrite it as a call of `run_python`, whatever names the model used."""
    named = [call.args[name] for name in _CODE_ARGUMENTS if name in call.args]
    values = (named or list(call.args.values())) if _RUNS_PYTHON.search(call.name) else []
    if len(values) != 1 or not str(call.args.get("language", "python")).lower().startswith("py"):
        return call
    return call.model_copy(update={"name": "run_python", "args": {"code": values[0]}})
