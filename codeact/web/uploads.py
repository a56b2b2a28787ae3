"""The checks on files that people send, and on the folder that a server offers to chats."""

from pathlib import Path

from codeact.errors import FileError
from codeact.messages import Message
from codeact.runtime.backends.limits import size_in_bytes, spell_size
from codeact.runtime.manifest import is_normal
from codeact.runtime.sources import is_clutter
from codeact.session.session import Session
from codeact.text import one_line
from codeact.web.errors import HttpError
from codeact.web.session_manager import SessionManager
from codeact.web.status import contents_of, setup_of

# Less than a session copies in. It would mount a larger file from where it lies, and an upload does not stay there.
_WORKSPACE_SHARE = 0.5


def check_name(name: str) -> None:
    """Refuse what is not a plain file name."""
    if not is_normal(name) or "/" in name or "\\" in name or is_clutter(name) or name != one_line(name):
        raise FileError(
            Message("{name!r} cannot name an upload. Give a plain file name, like 'sales.csv'.", name=name)
        )


def check_size(manager: SessionManager, name: str, size: int) -> None:
    """Refuse a file that is larger than an upload may be."""
    if size > (most := size_in_bytes(manager.options.upload)):
        raise HttpError(
            413,
            Message(
                "{name} is over {most}, the most for an upload. --max-upload raises that.",
                name=name,
                most=spell_size(most),
            ),
        )


def add(manager: SessionManager, session: Session, path: Path, replace: bool) -> list[str]:
    """Copy an upload into the session, if that and its owner have room."""
    files, size = contents_of(session.stored).tree, path.stat().st_size
    if path.name in files and not replace:
        raise HttpError(
            412,
            Message(
                "The session has a {name} already. Rename the file, or replace that one.", name=path.name
            ),
        )
    room = int(setup_of(session.stored).limits.workspace_bytes * _WORKSPACE_SHARE)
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
    manager.check_room(session.stored.owner, size)
    return session.add(path)


def pull_chat_folder(manager: SessionManager, session: Session) -> list[str]:
    """Bring the session's copies of the chat folder up to date. Returns what its person should be told."""
    folder = manager.options.chat_folder
    return session.pull_shared_folder(folder) if folder and not session.stored.open_request else []
