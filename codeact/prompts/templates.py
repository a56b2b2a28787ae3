"""What the model is told. A small model on a CPU reads slowly and does best with little."""

from collections.abc import Iterable

from codeact.runtime.cell import Cell
from codeact.runtime.host_tools import Tool

CODEACT = (
    "You solve tasks with Python. Reply with one ```python block that prints the result; it is run, and you "
    "see the output. Variables persist. There is no network. If asked to save a table, use .xlsx or "
    "encoding='utf-8-sig'. Once the output shows the result, reply without code: a short answer in the user's "
    "language."
)
ASKING = "If only the user knows something, call ask_user(question)."
MALFORMED = (
    "Your code block was not closed, so nothing ran. Send it again, shorter, between ```python and ```."
)
REPEATED = "This same code has failed before. Solve the task in another way."
SKIPPED = "The later blocks of your reply were not run."
# Without this a small model describes its code, and never says what came out.
CONCLUDE = "If that solves the task, answer it in a sentence, with the resulting values."
REPORT = "If that solves the task, say in a sentence what you did."
UNWORKED = "Do not guess. Write Python that computes it and prints the result."


def conclusion(task: str, cell: Cell) -> str:
    """What follows a cell that worked, and may have finished the task."""
    reminder = CONCLUDE if cell.text.strip() else REPORT if cell.changes or cell.images else ""
    # It is in English, which would draw the answer into English too.
    return f"{reminder} Use the task's language." if reminder and not task.isascii() else reminder


def system(base: str, tools: Iterable[Tool], instructions: str) -> str:
    offered = "\n".join(tool.describe() for tool in tools)
    functions = f"You can call these functions without importing them:\n{offered}" if offered else ""
    return "\n".join(filter(None, (base, functions, instructions)))
