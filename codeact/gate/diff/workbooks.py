"""Compares the cells of Excel workbooks, within strict bounds on what is unpacked."""

import posixpath
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, BinaryIO
from xml.parsers import expat

from codeact.gate.diff import tables, texts

_MAX_UNPACKED = 24 << 20
_MAX_ELEMENTS = 600_000
_MAX_TEXT = 8 << 20
_MAX_READ = 1 << 20
_MAX_DEPTH = 64
_MAX_SHEETS = 100
_SHEETS_SHOWN = 4

# Called as each XML element ends, with its name, attributes and text, and the name of its parent.
Visitor = Callable[[str, dict[str, str], str, str], None]


class _TooLarge(Exception):
    pass


@dataclass
class _Sheet:
    header: list[str] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    filled: int = 0
    width: int = 0
    cut: bool = False

    @property
    def shape(self) -> tables.Shape:
        columns = self.header + [""] * (self.width - len(self.header))
        return tables.Shape(columns, max(0, self.filled - 1), exact=not self.cut)

    @property
    def excerpt(self) -> texts.Excerpt:
        return texts.Excerpt(self.rows, cut=self.cut)


def describe(old: BinaryIO | None, new: BinaryIO | None) -> list[str]:
    """The changes sheet by sheet; nothing if neither file is a readable workbook."""
    was, now = (_read(file) if file else {} for file in (old, new))
    if was is None or now is None:
        if not was and not now:
            return []
        which, readable = ("old", now) if was is None else ("new", was)
        shapes = [f"Sheet {name[:40]}: {sheet.shape}" for name, sheet in (readable or {}).items()]
        return [f"The {which} file is not a readable workbook. The other has:", *shapes[:_SHEETS_SHOWN]]
    changed = [name for name in was | now if was.get(name) != now.get(name)]
    notes = [note for name in changed[:_SHEETS_SHOWN] for note in _sheet(name, was.get(name), now.get(name))]
    if len(changed) > _SHEETS_SHOWN:
        notes.append(f"… {len(changed) - _SHEETS_SHOWN} more sheets differ, and are not shown.")
    if any(sheet.cut for sheet in (*was.values(), *now.values())):
        notes.append("The workbook was too large to read whole; the part not read may have changed.")
    return notes or ["The cells are the same, but other parts differ, such as formatting or metadata."]


def _sheet(name: str, old: _Sheet | None, new: _Sheet | None) -> list[str]:
    title = f"Sheet {name[:40]}" + ("" if old and new else " (new)" if new else " (deleted)")
    shapes = [sheet.shape if sheet else None for sheet in (old, new)]
    was, now = (sheet.excerpt if sheet else texts.NOTHING for sheet in (old, new))
    return [*tables.compare(shapes[0], shapes[1], title), *texts.compare(was, now, few=True)]


def _read(file: BinaryIO) -> dict[str, _Sheet] | None:
    try:
        with zipfile.ZipFile(_SmallReads(file)) as archive:
            return _Reader(archive).sheets()
    except Exception:
        # A damaged archive raises almost anything: from zipfile, zlib, struct or expat.
        return None


class _SmallReads:
    """A file that refuses large reads, because `zipfile` would load even a huge index at once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int = -1) -> bytes:
        if size > 2 * _MAX_READ:
            raise _TooLarge
        return self._file.read(size if size >= 0 else _MAX_READ)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)


class _Reader:
    """Reads a workbook's cells from its XML, within limits on bytes, elements and text."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._bytes, self._elements, self._text = _MAX_UNPACKED, _MAX_ELEMENTS, _MAX_TEXT
        self._strings: list[str] = []

    def sheets(self) -> dict[str, _Sheet]:
        links = {
            link["Id"]: link["Target"] for link in self._all("xl/_rels/workbook.xml.rels", "Relationship")
        }
        listed = self._all("xl/workbook.xml", "sheet")
        if len(listed) > _MAX_SHEETS:
            raise _TooLarge
        sheets = {entry["name"]: _Sheet(cut=True) for entry in listed}
        try:
            self._read_strings()
            for entry in listed:
                part = posixpath.normpath(posixpath.join("/xl", links[entry["id"]])).lstrip("/")
                self._read_sheet(part, sheets[entry["name"]])
        except _TooLarge:
            pass
        return sheets

    def _all(self, part: str, wanted: str) -> list[dict[str, str]]:
        found: list[dict[str, str]] = []

        def visit(name: str, attributes: dict[str, str], text: str, parent: str) -> None:
            if name == wanted:
                found.append({key.rpartition(":")[2]: value for key, value in attributes.items()})

        self._parse(part, visit)
        return found

    def _read_strings(self) -> None:
        pieces: list[str] = []

        def visit(name: str, attributes: dict[str, str], text: str, parent: str) -> None:
            if name == "t" and parent != "rPh":
                pieces.append(text)
            elif name == "si":
                self._strings.append("".join(pieces))
                pieces.clear()

        if "xl/sharedStrings.xml" in self._archive.namelist():
            self._parse("xl/sharedStrings.xml", visit)

    def _read_sheet(self, part: str, sheet: _Sheet) -> None:
        cells: list[str] = []
        content: dict[str, str] = {}

        def visit(name: str, attributes: dict[str, str], text: str, parent: str) -> None:
            if name in ("v", "f", "t"):
                content[name] = content.get(name, "")[:_MAX_READ] + text
                self._spend(len(content[name]) - len(text))
            elif name == "c":
                if value := self._value(attributes.get("t", ""), content):
                    gap = max(0, _column(attributes.get("r", "")) - len(cells))
                    self._spend(len(value) + 2 * gap + 2)
                    cells.extend([*[""] * gap, value])
                content.clear()
            elif name == "row":
                self._add_row(sheet, cells, int(attributes.get("r", 0)))
                cells.clear()

        self._parse(part, visit)
        sheet.cut = False

    def _add_row(self, sheet: _Sheet, cells: list[str], number: int) -> None:
        if not cells:
            return
        gap = max(0, number - 1 - len(sheet.rows))
        self._spend(8 * gap)
        sheet.rows += [*[""] * gap, " | ".join(cells).replace("\n", "\\n")]
        sheet.header = sheet.header or list(cells)
        sheet.width = max(sheet.width, len(cells))
        sheet.filled += 1

    def _value(self, kind: str, content: dict[str, str]) -> str:
        if content.get("f"):
            return "=" + content["f"]
        if kind == "s" and content.get("v"):
            return self._strings[int(content["v"])]
        return content.get("t") or content.get("v", "")

    def _spend(self, characters: int) -> None:
        self._text -= characters
        if self._text < 0:
            raise _TooLarge

    def _parse(self, part: str, visit: Visitor) -> None:
        # Only these two methods unpack in bounded steps.
        if self._archive.getinfo(part).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _TooLarge
        parser = self._parser(visit)
        with self._archive.open(part) as stream:
            while data := stream.read(_MAX_READ):
                self._bytes -= len(data)
                # An unfinished tag is held in memory, and read again with each piece.
                if self._bytes < 0 or stream.tell() - parser.CurrentByteIndex > 3 * _MAX_READ:
                    raise _TooLarge
                parser.Parse(data, False)
        parser.Parse(b"", True)

    def _parser(self, visit: Visitor) -> expat.XMLParserType:
        stack: list[tuple[str, dict[str, str], list[str]]] = [("", {}, [])]

        def start(name: str, attributes: dict[str, str]) -> None:
            self._elements -= 1
            if self._elements < 0 or len(stack) > _MAX_DEPTH:
                raise _TooLarge
            stack.append((name.rpartition(":")[2], attributes, []))

        def end(_: str) -> None:
            name, attributes, text = stack.pop()
            visit(name, attributes, "".join(text), stack[-1][0])

        def refuse_entities(*_: object) -> None:
            raise ValueError("a workbook has no document type")

        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler = lambda text: stack[-1][2].append(text)
        parser.StartDoctypeDeclHandler = refuse_entities
        return parser


def _column(reference: str) -> int:
    """The index of the column in a reference such as `AB7`."""
    number = 0
    for letter in re.sub("[^A-Z]", "", reference[:3]):
        number = number * 26 + ord(letter) - ord("A") + 1
    return number - 1
