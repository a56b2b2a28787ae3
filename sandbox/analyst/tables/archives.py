"""Lists and unpacks the files in a zip archive."""

import functools
import hashlib
import os
import shutil
import zipfile
from pathlib import Path

from sandbox.analyst.tables.encoding import detect
from sandbox.analyst.tables.plan import Unreadable
from sandbox.messages import Message
from sandbox.workspace import ROOT, UNSAVED_FOLDER

MAX_MEMBERS = 1000
_UTF8_NAME, _ENCRYPTED = 0x800, 0x1


class Member(str):
    """The path of an unpacked file. Its `repr` is the call that unpacks it, so it can be used in a loading call."""

    archive: str
    name: str

    @property
    def shown(self) -> str:
        return f"{self.archive}/{self.name}"

    def __repr__(self) -> str:
        return f"unzipped({self.archive!r}, {self.name!r})"


def is_archive(path: str) -> bool:
    """Whether the file is a plain zip archive, rather than a zip-based format such as xlsx."""
    return path.lower().endswith(".zip") and zipfile.is_zipfile(path)


def members(archive: str) -> list[str]:
    """The names of the files in an archive. Raises `Unreadable` if it is empty or exceeds the limits."""
    entries = _open(archive)[1]
    if not entries:
        raise Unreadable(Message("the archive is empty"))
    if len(entries) > MAX_MEMBERS:
        raise Unreadable(
            Message(
                "the archive holds {count:,} files, and at most {limit:,} are read",
                count=len(entries),
                limit=MAX_MEMBERS,
            )
        )
    room = shutil.disk_usage(ROOT).total // 2
    if (size := sum(entry.file_size for entry in entries.values())) > room:
        raise Unreadable(
            Message(
                "it unpacks to {size:,} MB, more than half of the sandbox's disk ({room:,} MB)",
                size=size >> 20,
                room=room >> 20,
            )
        )
    return list(entries)


def unzipped(archive: str, name: str) -> Member:
    """Unpack one file of a zip archive, outside the user's files, and return its path."""
    opened, entries = _open(archive)
    if not (entry := entries.get(name)):
        raise FileNotFoundError(f"{archive!r} holds no {name!r}. It holds {list(entries)[:20]}")
    if entry.flag_bits & _ENCRYPTED:
        raise Unreadable(Message("it is password-protected"))
    # Only the suffix comes from the member's name, so a name such as `../x` cannot write outside the folder.
    key = hashlib.sha256(repr((archive, name, entry.CRC, entry.file_size)).encode()).hexdigest()[:20]
    target = Path(ROOT, UNSAVED_FOLDER, key + "".join(Path(name).suffixes[-2:])[-20:])
    if not (target.exists() and target.stat().st_size == entry.file_size):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with opened.open(entry) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
        except BaseException:
            target.unlink(missing_ok=True)
            raise
    member = Member(target)
    member.archive, member.name = archive, name
    return member


def _open(archive: str) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    status = os.stat(archive)
    # A forked process must not share its parent's position in the file.
    return _read_index(os.path.abspath(archive), status.st_ctime_ns, status.st_size, os.getpid())


@functools.lru_cache(1)
def _read_index(archive: str, *version: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    opened = zipfile.ZipFile(archive)
    files = [entry for entry in opened.infolist() if not entry.is_dir()]
    # Windows writes names in its local code page and macOS writes UTF-8, and neither records the encoding.
    raw = {entry: entry.orig_filename.encode("cp437") for entry in files if not entry.flag_bits & _UTF8_NAME}
    encoding = detect(b"\n".join(raw.values()) + b"\n")
    named = {
        (raw[entry].decode(encoding, "replace") if entry in raw else entry.filename).replace("\\", "/"): entry
        for entry in files
    }
    hidden = (".", "__MACOSX", "~$")
    return opened, {
        n: e
        for n, e in sorted(named.items())
        if not any(p.startswith(hidden) and p.strip(".") for p in n.split("/"))
    }
