"""The checks on files that people send, and on the folder that a server offers to chats."""

from pathlib import Path

from codeact.analyst.session import Session
from codeact.errors import FileError
from codeact.messages import Message
from codeact.runtime.backends.limits import size_in_bytes, spell_size
from codeact.runtime.manifest import is_normal
from codeact.runtime.sources import is_clutter
from codeact.session.session import control
from codeact.text import one_line
from codeact.web.errors import HttpError
from codeact.web.session_manager import SessionManager
from codeact.web.status import contents_of, setup_of

# Uploads must be small enough for the session to copy them. A session mounts a larger file in place, which would
# fail because an upload's temporary file is deleted.
_WORKSPACE_SHARE = 0.5


def check_name(name: str) -> None:
    """Raise unless `name` is a plain file name."""
    if not is_normal(name) or "/" in name or "\\" in name or is_clutter(name) or name != one_line(name):
        raise FileError(
            Message("{name!r} cannot name an upload. Give a plain file name, like 'sales.csv'.", name=name)
        )


def check_size(manager: SessionManager, name: str, size: int) -> None:
    """Raise if the file is larger than the upload limit."""
    if size > (most := size_in_bytes(manager.options.upload)):
        raise HttpError(
            413,
            Message(
                "{name} is larger than the upload limit of {most}. --max-upload raises the limit.",
                name=name,
                most=spell_size(most),
            ),
        )


def add(manager: SessionManager, session: Session, path: Path, replace: bool) -> list[str]:
    """Copy an upload into the session, if it fits in the workspace and in the owner's storage quota."""
    files, size = contents_of(control(session).stored).tree, path.stat().st_size
    if path.name in files and not replace:
        raise HttpError(
            412,
            Message(
                "The session already has a file named {name}. Rename the upload, or replace that file.",
                name=path.name,
            ),
        )
    room = int(setup_of(control(session).stored).limits.workspace_bytes * _WORKSPACE_SHARE)
    if size + sum(entry.size for name, entry in files.items() if name != path.name) > room:
        raise HttpError(
            413,
            Message(
                "With {name}, the session's files would be over {room}, half of its workspace. Start the "
                "server with more --memory or --disk.",
                name=path.name,
                room=spell_size(room),
            ),
        )
    manager.check_quota(control(session).stored.owner, size)
    return session.add(path)


def pull_chat_folder(manager: SessionManager, session: Session) -> list[str]:
    """Bring the session's copies of the chat folder up to date. Returns notes for the user."""
    folder = manager.options.chat_folder
    return (
        control(session).pull_shared_folder(folder)
        if folder and not control(session).stored.open_request
        else []
    )
