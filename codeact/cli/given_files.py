"""Lists the files that a command is given, so that its output replaces none of them."""

from codeact.cli.flags import GateFlags, InputFlags
from codeact.modes.tasks.config import tool_files
from codeact.outputs.output_file import Inputs
from codeact.runtime.sources import PathLike
from codeact.settings import Settings


def given_files(flags: GateFlags, places: InputFlags, *more: PathLike) -> Inputs:
    """The files and folders that the flags name, and `more`."""
    named = [*(places.files or ()), places.folder, *places.mounts().values(), flags.mcp_config, *more]
    return Inputs(Settings(home=flags.home).home, [*filter(None, named), *tool_files(flags.tool or ())])
