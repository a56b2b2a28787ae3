"""Writes a task's files and plots into a directory, by the rules that hold for a session's folder."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from codeact.container.blobs import Blobs, ScratchBlobs, content, open_entry, put_file
from codeact.container.tree import Entry
from codeact.errors import FileError
from codeact.store.host_files import hazard, spot
from codeact.text import one_line


class Saved(list[Path]):
    """The paths written. `withheld` maps each file that was not to the reason."""

    def __init__(self) -> None:
        super().__init__()
        self.withheld: dict[str, str] = {}


def save_files(
    root: Path, files: Mapping[str, Entry], blobs: Blobs, plots: Sequence[bytes], scripts: bool
) -> Saved:
    saved, scratch = Saved(), ScratchBlobs()
    items: list[tuple[str, Entry, Blobs]] = [(path, entry, blobs) for path, entry in files.items()]
    items += [
        (f"plot-{n}.png", put_file(scratch, io.BytesIO(plot)), scratch) for n, plot in enumerate(plots, 1)
    ]
    try:
        if items:
            root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(f"Cannot make the folder {root}: {error.strerror}.") from None
    for path, entry, source in items:
        if not scripts and (what := hazard(path, entry, open_entry(source, entry).read(4))):
            saved.withheld[path] = f"it is {what}"
            continue
        try:
            with spot(root, path, make=True) as there:
                name = (
                    Path(path).name
                    if there.holds(entry)
                    else there.create(content(source, entry), entry.executable)
                )
            saved.append((root / path).with_name(name))
        except NotADirectoryError as error:
            saved.withheld[path] = str(error.strerror)
        except OSError as error:
            raise FileError(f"Cannot write {one_line(path)} in {root}: {error.strerror}.") from None
    return saved
