"""Writes a task's files and plots into a directory, with the same safety rules as for a session's folder."""

import io
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from codeact.errors import FileError, os_reason
from codeact.messages import Message
from codeact.outputs.output_file import draft_in, publish_beside
from codeact.runtime import databases
from codeact.runtime.blobs import Blobs, ScratchBlobs, content, put_file
from codeact.runtime.manifest import Entry, parents
from codeact.text import one_line
from codeact.workspace.copying import holds_database
from codeact.workspace.hazards import hazard
from codeact.workspace.host_files import HostFolder


class Saved(list[Path]):
    """The paths that were written. `withheld` maps each file that was not saved to the reason."""

    def __init__(self) -> None:
        super().__init__()
        self.withheld: dict[str, str] = {}


def save_files(
    root: Path, files: Mapping[str, Entry], blobs: Blobs, plots: Sequence[bytes], scripts: bool
) -> Saved:
    """Write the files and plots into `root`. Scripts, programs and hidden files are saved only with `scripts`."""
    saved, scratch = Saved(), ScratchBlobs()
    items: list[tuple[str, Entry, Blobs]] = [(path, entry, blobs) for path, entry in files.items()]
    items += [
        (f"plot-{n}.png", put_file(scratch, io.BytesIO(plot)), scratch) for n, plot in enumerate(plots, 1)
    ]
    try:
        if items:
            root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(
            Message("Cannot make the folder {root}: {reason}.", root=root, reason=os_reason(error))
        ) from None
    host = HostFolder(root)
    for path, entry, source in items:
        if not scripts and (what := hazard(path, entry, source)):
            saved.withheld[path] = Message("it is {what}", what=what)
        elif (main := databases.database_of(path)) and (main in files or host.status(main)):
            saved.withheld[path] = Message("it would change how {main} reads", main=main)
        else:
            try:
                saved.append(root / (path if host.holds(path, entry) else _create(host, path, entry, source)))
            except NotADirectoryError as error:
                saved.withheld[path] = os_reason(error)
            except OSError as error:
                raise FileError(
                    Message(
                        "Cannot write {path} in {root}: {reason}.",
                        path=one_line(path),
                        root=root,
                        reason=os_reason(error),
                    )
                ) from None
    return saved


def _create(host: HostFolder, path: str, entry: Entry, blobs: Blobs) -> str:
    """Write the file under its own name or, if that is taken, beside it. Returns the path."""
    for folder in sorted(parents([path])):
        if not ((status := host.status(folder)) and stat.S_ISDIR(status.st_mode)):
            with suppress(FileExistsError):
                host.make_directory(folder)
    suffixes = ("", *(databases.LOGS if holds_database(blobs, entry) else ()))

    def taken(name: str) -> bool:
        return any(host.status(name + suffix) for suffix in suffixes)

    with draft_in(host, os.path.dirname(path)) as draft:
        host.write(draft, content(blobs, entry), entry, None)
        return publish_beside(host, draft, path, taken)
