"""What the mock model says in every mode. A reply depends only on the request, since any reply may be lost."""

import json
import re

from tests.mock_ollama import Turn

# Between them, these lead `auto` to each of the other modes.
_NEEDS = (
    {"computation": True},
    {"needs_person": True},
    {"needs_checking": True},
    {"tool_steps": True},
    {"tool_steps": True, "steps_known": True},
)


def reply(body, codes):
    """A task reads "Do step N.", and `codes` has the cell for each N."""
    last = body["messages"][-1]["content"]
    asked = re.search(r"Do step (\d+)\.\s*(Call ask_user.*)?$", last)
    if body.get("format"):
        return json.dumps(_judgement(body["format"]["properties"], asked))
    if not asked:
        return "That is done."
    code = codes[int(asked[1])]
    return (
        Turn(tool_calls=[("run_python", {"code": code})]) if body.get("tools") else f"```python\n{code}\n```"
    )


def _judgement(fields, asked):
    if "computation" in fields:
        return _NEEDS[int(asked[1]) // 100 % len(_NEEDS) if asked else 0]
    if "answer" in fields:
        return {"steps": [], "answer": "That is done."}
    if "steps" in fields:
        return {"steps": [f"Do step {asked[1]}."] if asked else []}
    if "suggestions" in fields:
        return {"suggestions": [], "hazard": False}
    return {"reason": "It does as asked.", "verdict": "safe"}
