"""Lists the files that a command is given, so that its output replaces none of them."""

from pathlib import Path

from codeact.cli.flags import GateFlags, InputFlags
from codeact.modes.tasks.config import tool_files
from codeact.outputs.output_file import ProtectedFiles
from codeact.runtime.sources import PathLike


def given_files(flags: GateFlags, places: InputFlags, *more: PathLike) -> ProtectedFiles:
    """The files and folders that the flags name, and `more`."""
    settings = flags.settings()
    mcp_file = settings.mcp_servers if isinstance(settings.mcp_servers, Path) else None
    named = [*(places.files or ()), places.folder, *places.mounts().values(), mcp_file, *more]
    return ProtectedFiles(settings.home, [*filter(None, named), *tool_files(settings.tools or ())])
