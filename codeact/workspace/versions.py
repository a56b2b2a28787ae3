"""Keeps a session's own version of a file under another name, when a new version takes its place."""

import itertools
from collections.abc import Collection
from pathlib import PurePosixPath

from codeact.workspace.workspace import Workspace

# These lengths keep the name, with its label, within the limit on file names in any language.
_MAX_STEM, _MAX_SUFFIX = 48, 10


def written_by_a_cell(workspace: Workspace, path: str) -> bool:
    """Whether the file holds what a cell wrote."""
    for step in workspace.steps():
        if step.cell and any(change.path == path for change in step.cell.changes):
            written = workspace.listing_at(step.after).files.get(path)
            return written is not None and written.same_content(workspace.listing.files.get(path))
    return False


def spare_name(path: str, taken: Collection[str]) -> str:
    """A free path beside `path`, such as "sales (earlier).csv"."""
    given = PurePosixPath(path)
    labels = (f"earlier {number}" if number > 1 else "earlier" for number in itertools.count(1))
    names = (f"{given.stem[:_MAX_STEM]} ({label}){given.suffix[:_MAX_SUFFIX]}" for label in labels)
    return next(spare for name in names if (spare := str(given.with_name(name))) not in taken)


def keep_edit(workspace: Workspace, path: str) -> str | None:
    """If a cell wrote the file, copy it to a spare name, and return that. The copy is not loaded as an input."""
    if not written_by_a_cell(workspace, path):
        return None
    files = workspace.listing.files
    workspace.add_inputs({(name := spare_name(path, files)): files[path]}, {}, ())
    return name
