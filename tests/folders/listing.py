"""Lists a folder's contents as its owner sees them. A database counts as its rows, even if they are in its log."""

import functools
import os
import sqlite3
import stat
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

#: What is added to a database's name for the files beside it.
LOGS = ("-wal", "-shm", "-journal", ".wal")
STAGED = ".codeact-"


@dataclass(frozen=True)
class Item:
    """`kind` is file, database, folder, link or special. `content` is bytes, rows, or a link's target."""

    kind: str
    content: object = None
    mode: int = 0
    time: object = field(default=None, compare=False)
    #: The mode in the sandbox, if the file has the default mode there and the user's umask applies in the folder.
    usual: int | None = field(default=None, compare=False)
    #: Whether a cell made it. The default mode is then replaced using the umask, so a cell cannot set it explicitly.
    made: bool = field(default=False, compare=False)

    def __repr__(self):
        return f"<{self.kind} {self.mode:o} {self.content!r:.80}>"


def stored(root):
    """Every path under `root`, with its raw bytes."""
    found = {}
    for folder, folders, names in os.walk(root):
        for path in (Path(folder, name) for name in folders + names):
            status = path.lstat()
            mode = stat.S_IMODE(status.st_mode)
            if stat.S_ISREG(status.st_mode):
                item = Item("file", path.read_bytes(), mode, status.st_mtime_ns)
            elif stat.S_ISLNK(status.st_mode):
                item = Item("link", os.readlink(path))
            else:
                item = Item("folder", None, mode) if stat.S_ISDIR(status.st_mode) else Item("special")
            found["/".join(map(readable, path.relative_to(root).parts))] = item
    return found


def look(root):
    """Every path under `root`.

    A database's logs count as part of it, and a log with no database is an ordinary file.
    """
    return understood(stored(root))


def understood(files):
    found = dict(files)
    for path, item in files.items():
        if item.kind == "file" and (engine := _engine(item.content)):
            logs = tuple((end, found.pop(path + end).content) for end in LOGS if path + end in found)
            found[path] = Item("database", _rows(engine, item.content, logs), item.mode, item.time)
    return found


def differences(found, due):
    """Each path at which the two differ, with what was found and what was expected."""
    paths = sorted(found.keys() | due.keys())
    return {path: (found.get(path), due.get(path)) for path in paths if found.get(path) != due.get(path)}


def is_staged(path):
    return any(part.startswith(STAGED) for part in path.split("/"))


def readable(name):
    """A name as a session spells it."""
    raw = os.fsencode(name)
    for encoding in ("utf-8", "gb18030"):
        try:
            return raw.decode(encoding)
        except UnicodeDecodeError:
            continue
    return "".join(chr(byte) if byte < 128 else f"%{byte:02X}" for byte in raw)


def _engine(data):
    return sqlite3 if data.startswith(b"SQLite format 3\0") else duckdb if data[8:12] == b"DUCK" else None


@functools.lru_cache(64)
def _rows(engine, data, logs):
    """The column `n` of the table `t`. It is read from a copy, since opening a database can change it."""
    with tempfile.TemporaryDirectory() as place:
        for end, content in (("", data), *logs):
            Path(place, f"copy{end}").write_bytes(content)
        try:
            with closing(engine.connect(f"{place}/copy")) as database:
                if engine is sqlite3 and database.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                    return "damaged"
                return tuple(n for (n,) in database.execute("SELECT n FROM t ORDER BY n").fetchall())
        except engine.Error as error:
            return f"unreadable: {error}"
