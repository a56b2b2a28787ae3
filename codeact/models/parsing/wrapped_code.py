"""Finds the code in a reply that calls a tool where a Python block was wanted."""

import re
from collections.abc import Sequence

from codeact.models.parsing.tool_calls import Parameters, ToolCall, read_calls

_RUNS_PYTHON = re.compile(
    r"python|jupyter|interpreter|(?:run|exec\w*)_?(?:code|cell)|code_?(?:run|exec)|^exec(?:ute)?$", re.I
)
_CODE_ARGUMENTS = ("code", "python", "script", "source")
# Without these, JSON with a "name" and "arguments" may well be the answer.
_CALL_TAG = re.compile(r"<tool_call>|<function=|<\|tool_call\|>")


def written_calls(text: str, tools: Parameters) -> Sequence[ToolCall]:
    """The calls that a reply spells out as JSON or in tags: of something that runs Python, or of one of `tools`."""
    if "{" not in text and not _CALL_TAG.search(text):
        return ()
    calls = read_calls(text, {"run_python": ["code"], "python": ["code"], **tools}).calls
    # Those that cannot be read count too: the model meant to call, and its reply is no answer.
    meant = _CALL_TAG.search(text) or all(
        call.name in tools or _RUNS_PYTHON.search(call.name) for call in calls
    )
    return calls if meant else ()


def as_run_python(call: ToolCall) -> ToolCall:
    """A call that asks to run Python as one of `run_python`, whatever the model calls that tool and its argument."""
    named = [call.args[name] for name in _CODE_ARGUMENTS if name in call.args]
    values = (named or list(call.args.values())) if _RUNS_PYTHON.search(call.name) else []
    if len(values) != 1 or not str(call.args.get("language", "python")).lower().startswith("py"):
        return call
    return call.model_copy(update={"name": "run_python", "args": {"code": values[0]}})
