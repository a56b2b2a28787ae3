"""Compares the text of Word and PowerPoint files."""

import re
from typing import BinaryIO

from codeact.analyst.office.office_archive import OfficeArchive, TooLarge
from codeact.gate.diff import texts
from codeact.messages import Message

_PARTS = re.compile(r"(?:^|/)(header|footer|footnotes|endnotes|comments|slide|notesSlide)(\d{0,6})\.xml$")


def describe(old: BinaryIO | None, new: BinaryIO | None) -> list[str]:
    """The changed paragraphs and rows of tables; nothing if a file is not readable."""
    was, now = (_read(file) if file else (texts.NOTHING, 0) for file in (old, new))
    if not was or not now:
        return []
    lines = [Message("Pictures: {was} → {now}", was=was[1], now=now[1])] * (was[1] != now[1]) + texts.compare(
        was[0], now[0]
    )
    if not lines and (was[0].cut or now[0].cut):
        return [Message("The document was too large to read whole; the part not read may have changed.")]
    return lines or [Message("The text is the same, but other parts differ, such as formatting or metadata.")]


def _read(file: BinaryIO) -> tuple[texts.Excerpt, int] | None:
    """The document's lines, and how many pictures it has."""
    lines: list[str] = []
    pieces: list[str] = []
    cells: list[str] = []

    def visit(name: str, attributes: dict[str, str], text: str, parent: str) -> None:
        if name == "t" or (name in ("tab", "br") and parent == "r"):
            archive.spend(len(text) + 1)
            pieces.append(text or " ")
        elif name in ("p", "tr") and (pieces or cells):
            line = " ".join("".join(pieces).splitlines()) if name == "p" else " | ".join(cells)
            (cells if parent == "tc" else lines).append(line)
            (pieces if name == "p" else cells).clear()

    try:
        archive = OfficeArchive(file)
        pictures = sum("/media/" in part for part in archive.parts)
        others = sorted(
            (found[1], int(found[2] or 0), found.string)
            for found in map(_PARTS.search, archive.parts)
            if found
        )
        try:
            for part in (archive.main, *(part for *_, part in others)):
                archive.parse(part, visit)
        except TooLarge:
            return texts.Excerpt(lines, cut=True), pictures
    except Exception:
        return None
    return texts.Excerpt(lines), pictures
