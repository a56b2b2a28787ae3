"""What the model is told of a cell."""

from codeact.models.usage_part import estimate_tokens
from codeact.runtime.cell import Cell, output_text
from codeact.runtime.outputs import clip
from codeact.store.outcomes import Outcome
from codeact.text import fenced, listed

NOTHING_PRINTED = "The code printed nothing. Use print() to see a result."


def observe(outcome: Outcome, tokens: int) -> str:
    """Its output is held to about `tokens`. An error comes last, where a small model looks."""
    parts = []
    if outcome.edited:
        parts.append(f"The user edited your code to:\n{fenced(_within(outcome.code, tokens), 'python')}")
    parts += _report(outcome.cell, tokens) if outcome.cell else [f"The code did not run. {outcome.message}"]
    return "\n".join(parts + outcome.notes)


def _report(cell: Cell, tokens: int) -> list[str]:
    printed = "".join(output_text(output) for output in cell.outputs if output["output_type"] != "error")
    parts = [f"Output:\n{_within(printed.rstrip(), tokens)}"] if printed.strip() else []
    for kind in ("created", "modified", "deleted"):
        if paths := [change.path for change in cell.changes if change.kind == kind]:
            parts.append(f"Files {kind}: {listed(paths)}")
    if plots := len(cell.images):
        parts.append(f"{plots} plot{'s' * (plots > 1)} shown to the user.")
    if cell.error and cell.status == "error":
        parts.append(f"Error:\n{_within(cell.error.traceback, tokens // 2)}")
    elif cell.error:
        parts.append(f"Error ({cell.status}): {cell.error.message}")
    return parts or [NOTHING_PRINTED]


def _within(text: str, tokens: int) -> str:
    length = min(len(text), tokens * 6)
    while (excess := estimate_tokens(clip(text, length)) / tokens) > 1 and length > 100:
        length = int(length / excess * 0.95)
    return clip(text, length)
