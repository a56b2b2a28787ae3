"""What the adapters share: the kernel's description, the cell that writes a file, and a cell's outcome."""

import base64

from codeact.backends.limits import spell_size
from codeact.errors import FileError
from codeact.modes import toolset
from codeact.runtime.sandbox import MAX_CODE
from codeact.session.session import Session
from codeact.store.states import Outcome
from codeact.tasks.results import Result
from codeact.text import listed

#: How much of a cell's output another agent's model is told.
OUTPUT_TOKENS = 5000
_READABLE_LINES = 1000


def writing(path: str, data: bytes) -> str:
    """A write is a cell like any other, so it meets the gate and can be undone."""
    code = _writing(path, data) if len(data) <= MAX_CODE else ""
    if not 0 < len(code) <= MAX_CODE:
        raise FileError(
            f"{path} is too large to write in one go ({spell_size(len(data))}). Give it as a file."
        )
    return code


def _writing(path: str, data: bytes) -> str:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        literal = f"base64.b64decode({base64.b64encode(data)!r})"
    else:
        # A line of code for each line of text reads well on a card, but makes a long text's cell too large.
        if text.count("\n") <= _READABLE_LINES:
            return toolset.writing(path, text)
        literal = f"{text!r}.encode()"
    return (
        "def _write_file():\n"
        "    import base64, pathlib\n"
        f"    path = pathlib.Path({path!r})\n"
        "    path.parent.mkdir(parents=True, exist_ok=True)\n"
        f"    print('Wrote', path.write_bytes({literal}), 'bytes')\n"
        "_write_file()\n"
        "del _write_file"
    )


def outcome_of(code: str, result: Result) -> Outcome:
    """How `session.execute(code)` ended."""
    if not result.cells:
        return not_run(code, result.answer or f"It was stopped ({result.stop_reason}).")
    cell = result.cells[-1]
    return Outcome(
        key="", status="committed", code=cell.code, edited=cell.code != code, cell=cell, notes=result.notes
    )


def not_run(code: str, why: str) -> Outcome:
    return Outcome(key="", status="refused", code=code, message=why)


def failed(outcome: Outcome) -> bool:
    return not outcome.cell or outcome.cell.status != "ok"


def describe_kernel(session: Session) -> str:
    parts = [
        "Run Python in a sandboxed Jupyter kernel, with pandas and matplotlib. Variables and files last from "
        "call to call. Print what you need to see. Risky code, and changes to the user's files, need their approval."
    ]
    if inputs := session.inputs:
        parts.append(f"The user's files: {listed(inputs, 30)}")
    if tools := session.tools:
        parts += ["These functions are already defined:", *(tool.describe() for tool in tools)]
    return "\n".join(parts)
