"""Keeps a session's own version of a file under another name, when a new version takes its place."""

from codeact.file_names import spare_name
from codeact.workspace.workspace import Workspace


def written_by_a_cell(workspace: Workspace, path: str) -> bool:
    """Whether the file holds what a cell wrote."""
    for step in workspace.steps():
        if step.cell and any(change.path == path for change in step.cell.changes):
            written = workspace.listing_at(step.after).files.get(path)
            return written is not None and written.same_content(workspace.listing.files.get(path))
    return False


def keep_edit(workspace: Workspace, path: str) -> str | None:
    """If a cell wrote the file, copy it to a spare name, and return that. The copy is not loaded as an input."""
    if not written_by_a_cell(workspace, path):
        return None
    files = workspace.listing.files
    workspace.add_inputs({(name := spare_name(path, files)): files[path]}, {}, ())
    return name
