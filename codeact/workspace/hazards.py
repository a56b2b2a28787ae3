"""Recognises files that could run on the user's computer."""

import re

from codeact.messages import Message
from codeact.runtime.blobs import Blobs, open_entry
from codeact.runtime.manifest import Entry

# Programs, and files that a shell, an interpreter or a double click would run.
_SCRIPT = re.compile(
    r"\.(app|applescript|(ba|c|fi|k|z)?sh|bat|cmd|com|command|cpl|desktop|dll|docm|dylib|exe|hta|jar|m?jse?|lnk"
    r"|lua|mk|msi|php|pl|psm?1|pth|py[cdwz]?|rb?|reg|sc(f|pt|r)|so|url|vb[es]|wsf|xl[as]m)$"
    r"|^(gnumake|make|just)file$"
)
_PROGRAM_STARTS = (b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe")


def hazard(path: str, entry: Entry, blobs: Blobs) -> str | None:
    """Why a person should approve this file before it is written to their folder, or `None`."""
    # Windows drops a name's trailing dots and spaces, and reads a backslash as a separator.
    parts = path.replace("\\", "/").split("/")
    name = parts[-1].rstrip(". ").lower()
    if any(part.startswith(".") for part in parts):
        return Message("a hidden path")
    if entry.executable or open_entry(blobs, entry).read(4).startswith(_PROGRAM_STARTS):
        return Message("an executable")
    return Message("a script") if _SCRIPT.search(name) and not entry.directory else None


def as_data(path: str, entry: Entry, earlier: Entry | None, blobs: Blobs) -> Entry:
    """The entry without its execute bit, if it is plain data that only inherited the bit from its earlier version.

    Drives shared with Windows set that bit on every file.
    """
    if not (entry.executable and earlier and earlier.executable):
        return entry
    plain = entry.with_mode(entry.mode & ~0o111)
    return entry if hazard(path, plain, blobs) else plain
