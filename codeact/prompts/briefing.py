"""Tells the model about the user's files: each once, and again when it changes."""

import re

from codeact.prompts.input_files import describe, read_profiles
from codeact.runtime.blobs import digest_of
from codeact.runtime.cell import Cell
from codeact.runtime.outputs import clip
from codeact.text import listed
from codeact.values import Value
from codeact.workspace.workspace import Workbench

_PROFILE_SECONDS = 60
_MAX_VARIABLES = 30


class _Briefed(Value):
    """`files` holds a mark of each file's content when it was described."""

    files: dict[str, str] = {}
    text: str = ""


def brief(bench: Workbench, tokens: int) -> str:
    """A profile of the inputs that the model has not been told about. Empty if there are none."""
    earlier = bench.log.slot("briefed", _Briefed) or _Briefed()
    files = bench.listing.files
    marks = {path: digest_of("".join(files[path].chunks).encode())[:16] for path in bench.listing.inputs}
    marks |= {f"/data/{name}": str(path) for name, path in bench.mounts.items()}
    if not (new := [path for path, mark in marks.items() if earlier.files.get(path) != mark]):
        return ""
    profiles = read_profiles(bench.box().inspect("profile", _PROFILE_SECONDS, paths=new))
    text = describe(profiles, tokens) if profiles else f"Files: {listed(new, 30)}"
    whole = text if len(new) == len(marks) else clip(f"{earlier.text}\n{text}", 4 * tokens)
    bench.log.set_slot("briefed", _Briefed(files=marks, text=whole))
    return text


def described(bench: Workbench) -> str:
    return (bench.log.slot("briefed", _Briefed) or _Briefed()).text


def loading_hint(bench: Workbench, cell: Cell | None) -> str:
    """The profile's call again, for a model that took it to have run already."""
    if (
        not cell
        or not cell.error
        or not (missing := re.fullmatch(r"name '(\w+)' is not defined", cell.error.message))
    ):
        return ""
    defining = re.compile(rf"^{missing[1]} =| as {missing[1]}$", re.MULTILINE)
    blocks = re.findall(r"^```python\n.*?^```$", described(bench), re.MULTILINE | re.DOTALL)
    return next((f"Start your code with:\n{block}" for block in blocks if defining.search(block)), "")


def recap(bench: Workbench) -> str:
    """What a model that has not seen the earlier steps needs: the files, and the live variables."""
    variables = [f"{name}: {what}" for name, what in bench.state.namespace.variables.items()]
    table = f"Variables: {'; '.join(variables[-_MAX_VARIABLES:])}" if variables else ""
    return "\n".join(filter(None, (described(bench), table)))
