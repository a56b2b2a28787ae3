"""Reads Word and PowerPoint files."""

from collections.abc import Iterator
from typing import Any

from sandbox.analyst.documents.document import Document, joined, merged_down
from sandbox.analyst.tables.plan import Unreadable
from sandbox.analyst.workbooks.book import MAX_XML, main_part
from sandbox.analyst.workbooks.package import Element, Package, local_name
from sandbox.messages import Message

_SIGNS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Elements to skip: deleted or moved text, the fallback copy of a text box, phonetic guides and paragraph settings.
_UNSEEN = {"del", "moveFrom", "Fallback", "rt", "pPr"}


def read_word(path: str) -> Document:
    """Read a Word file, treating tracked changes as accepted.

    This reads the XML directly, since python-docx leaves out tracked insertions and text boxes.
    """
    package, document, page = _open(path), Document(), 1
    main = main_part(package)
    if not main or (body := package.xml(main).find("{*}body")) is None:
        raise Unreadable(Message("it is not a Word file as its name says"))
    for block in _inside(body, {"p", "tbl"}):
        if local_name(block) == "tbl":
            document.add_table(page, _word_rows(block))
        else:
            for line in _text(block).split("\n"):
                document.add_line(page, line)
        page += bool(block.xpath(".//*[local-name()='lastRenderedPageBreak']"))
    for kind in ("header", "footer", "footnotes", "endnotes"):
        lines = (
            line
            for part in package.related(main, kind).values()
            for line in _text(package.xml(part)).split("\n")
        )
        for line in dict.fromkeys(lines):
            document.add_line(page, line)
    return document


def read_slides(path: str) -> Document:
    """Read each slide's text, tables and notes. A chart's data becomes a table."""
    from pptx import Presentation

    _open(path)
    document = Document()
    for page, slide in enumerate(Presentation(path).slides, 1):
        for shape in _shapes(slide.shapes):
            if shape.has_text_frame:
                for paragraph in shape.text_frame.paragraphs:
                    document.add_line(page, joined(paragraph.text.split("\v")))
            elif getattr(shape, "has_table", False):
                document.add_table(page, _slide_rows(shape.table))
            elif getattr(shape, "has_chart", False):
                document.add_table(page, _chart_rows(shape.chart.element))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            document.add_line(page, joined(notes.text.splitlines()))
    return document


def _open(path: str) -> Package:
    if (package := Package(path)).unpacked_xml() > MAX_XML:
        raise Unreadable(Message("its text unpacks to more than {limit} MB", limit=MAX_XML >> 20))
    return package


def _inside(parent: Element, names: set[str]) -> Iterator[Element]:
    """The outermost elements with these names, even if they are wrapped in content controls."""
    for child in parent:
        if local_name(child) in names:
            yield child
        elif local_name(child) not in _UNSEEN:
            yield from _inside(child, names)


def _text(element: Element) -> str:
    parts = []
    for item in _inside(element, {"t", "p", *_SIGNS}):
        name = local_name(item)
        parts.append(
            item.text or "" if name == "t" else f"\n{_text(item)}\n" if name == "p" else _SIGNS[name]
        )
    return "".join(parts)


def _setting(element: Element, path: str, default: str) -> str | None:
    found = element.find(path)
    return None if found is None else next(iter(found.values()), default)


def _word_rows(table: Element) -> list[list[str]]:
    rows: list[list[str]] = []
    for row in _inside(table, {"tr"}):
        if row.find("{*}trPr/{*}del") is not None:
            continue
        cells = [""] * min(63, int(_setting(row, "{*}trPr/{*}gridBefore", "0") or 0))
        for cell in _inside(row, {"tc"}):
            continues = _setting(cell, "{*}tcPr/{*}vMerge", "continue") == "continue"
            cells.append(merged_down(rows, len(cells)) if continues else joined(_text(cell).split("\n")))
            cells += [""] * (min(63, int(_setting(cell, "{*}tcPr/{*}gridSpan", "1") or 1)) - 1)
        rows.append(cells)
    return rows


def _slide_rows(table: Any) -> list[list[str]]:
    rows: list[list[str]] = []
    until: dict[int, int] = {}
    for number, row in enumerate(table.rows):
        cells = []
        for column, cell in enumerate(row.cells):
            if cell.is_merge_origin:
                until[column] = number + cell.span_height
            covered = merged_down(rows, column) if until.get(column, 0) > number else ""
            cells.append(covered if cell.is_spanned else joined(cell.text.splitlines()))
        rows.append(cells)
    return rows


def _shapes(shapes: Any) -> Iterator[Any]:
    for shape in shapes:
        yield from _shapes(shape.shapes) if hasattr(shape, "shapes") else [shape]


def _chart_rows(chart: Element) -> list[list[str]]:
    """A chart's data as rows. It is read from the XML, since python-pptx does not support every kind of chart."""

    def points(series: Element, *names: str) -> dict[str, str]:
        found = (point for name in names for point in series.iterfind(f"{{*}}{name}//{{*}}pt"))
        return {point.get("idx"): point.findtext("{*}v", "") for point in reversed(list(found))}

    every = list(chart.iter("{*}ser"))
    labels = points(every[0], "cat", "xVal") if every else {}
    columns = [points(series, "val", "yVal") for series in every]
    header = ["category", *(series.findtext("{*}tx//{*}v", "value") for series in every)]
    return [
        header,
        *([labels[at], *(column.get(at, "") for column in columns)] for at in sorted(labels, key=int)),
    ]
