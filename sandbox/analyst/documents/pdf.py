"""Reads PDF files and scans, page by page. A table that continues over several pages is joined into one."""

import logging
from bisect import bisect
from collections.abc import Callable
from itertools import takewhile
from typing import Any

import pdfplumber
import pypdfium2
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from sandbox.analyst.documents import ocr
from sandbox.analyst.documents.columns import Block, Span, Word, blocks
from sandbox.analyst.documents.document import Document, joined, merged_down
from sandbox.analyst.tables import numbers
from sandbox.analyst.tables.grid import is_period, is_value
from sandbox.analyst.tables.plan import Unreadable
from sandbox.analyst.tables.totals import is_bare_total
from sandbox.messages import Message

MAX_PAGES, MAX_SCANNED_PAGES = 500, 50
# This many lines of a page's header or footer may come between the two parts of a table.
_MARGIN_LINES = 3
_THICKEST_RULE = 3


def read_pdf(path: str, tick: Callable[[], object]) -> Document:
    logging.getLogger("pdfminer").setLevel(logging.ERROR)
    try:
        pdf = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        locked = "password" in str(error).lower()
        raise Unreadable(
            Message("it is password-protected") if locked else Message("it is damaged, or not a PDF")
        ) from None
    if len(pdf) > MAX_PAGES:
        raise Unreadable(
            Message(
                "it has {count:,} pages, and at most {limit} are read; split it",
                count=len(pdf),
                limit=MAX_PAGES,
            )
        )
    scans = {index for index in range(len(pdf)) if _is_scan(pdf[index])}
    _check_scans(len(scans))
    pages = _Pages()
    with pdfplumber.open(path) as opened:
        for index, page in enumerate(opened.pages):
            found = None if index in scans else _printed(page, pages.carried)
            if found is None:
                scale = min(ocr.DPI / 72, ocr.LONGEST_SIDE / max(pdf[index].get_size()))
                picture = pdf[index].render(scale, grayscale=True).to_pil()
                found = list(blocks(ocr.words(picture), pages.carried))
                pages.document.scanned |= bool(found)
            pages.add(index + 1, found)
            page.close()
            tick()
    pdf.close()
    return pages.document


def read_picture(path: str, tick: Callable[[], object]) -> Document:
    pages = _Pages()
    try:
        opened = Image.open(path)
    except UnidentifiedImageError:
        raise Unreadable(Message("it is damaged, or not a picture")) from None
    with opened:
        _check_scans(getattr(opened, "n_frames", 1))
        for number, frame in enumerate(ImageSequence.Iterator(opened), 1):
            pages.add(number, list(blocks(ocr.words(ImageOps.exif_transpose(frame)), pages.carried)))
            tick()
    pages.document.scanned = True
    return pages.document


def _check_scans(count: int) -> None:
    if count > MAX_SCANNED_PAGES:
        raise Unreadable(
            Message(
                "it has {count:,} scanned pages, and at most {limit} are read; split it",
                count=count,
                limit=MAX_SCANNED_PAGES,
            )
        )


def _is_scan(page: Any) -> bool:
    """Whether a page needs OCR.

    A scanned page may still have a little real text, such as a stamp, or invisible text from the scanner's own
    OCR.
    """
    text = page.get_textpage().get_text_bounded().strip()
    width, height = page.get_size()
    boxes = (item.get_bounds() for item in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    if not any((right - left) * (top - bottom) > width * height / 4 for left, bottom, right, top in boxes):
        return not text and any(page.get_objects())
    modes = {
        pypdfium2.raw.FPDFTextObj_GetTextRenderMode(item)
        for item in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_TEXT])
    }
    return len(text) < 40 or modes == {pypdfium2.raw.FPDF_TEXTRENDERMODE_INVISIBLE}


def _printed(page: Any, carried: list[Span]) -> list[Block] | None:
    """The blocks of a page that has text. Returns `None` if its fonts do not map their glyphs to characters."""
    if sum(char["text"].startswith("(cid:") for char in page.chars) * 5 > len(page.chars):
        return None
    page = page.filter(_is_content)
    placed = page.extract_words(x_tolerance_ratio=0.2)
    words = [Word(word["text"], word["x0"], word["x1"], word["top"], word["bottom"]) for word in placed]
    tables = page.find_tables()
    outside = [word for word in words if not any(_within(word, table.bbox) for table in tables)]
    found, boxes = [], []
    for table in tables:
        if not _extends_sideways(table, outside) and (block := _ruled(table)):
            found.append(block)
            boxes.append(table.bbox)
    loose = [word for word in words if not any(_within(word, box) for box in boxes)]
    return sorted([*found, *blocks(loose, carried)], key=lambda block: block.top)


def _is_content(item: dict[str, Any]) -> Any:
    """Whether to keep an object. Shading would be mistaken for ruled lines, and a slanted watermark for text."""
    if item["object_type"] == "char":
        along, up = (abs(part) for part in item["matrix"][:2])
        return bool(min(along, up) < 0.1 * max(along, up))
    return (
        item["object_type"] != "rect" or item["stroke"] or min(item["width"], item["height"]) < _THICKEST_RULE
    )


def _within(word: Word, box: tuple[float, ...]) -> bool:
    return (
        box[0] <= (word.left + word.right) / 2 <= box[2] and box[1] <= (word.top + word.bottom) / 2 <= box[3]
    )


def _extends_sideways(table: Any, outside: list[Word]) -> bool:
    """Whether most rows have words outside the table's box, as happens when only the inner columns are ruled."""
    middles = sorted((word.top + word.bottom) / 2 for word in outside)
    beside = sum(bisect(middles, row.bbox[1]) < bisect(middles, row.bbox[3]) for row in table.rows)
    return beside >= max(2, 0.8 * len(table.rows))


def _ruled(table: Any) -> Block | None:
    """Read a table that has ruled lines around every cell.

    Returns `None` for a table that only has an outer border. `blocks` finds such a table from the positions of its
    words.
    """
    texts = table.extract(x_tolerance_ratio=0.2)
    cells = [cell.split("\n") for row in texts for cell in row if cell]
    if len(table.columns) < 2 or any(sum(map(bool, map(numbers.parse, c))) > 1 for c in cells):
        return None
    rows: list[list[str]] = []
    bottoms: dict[int, float] = {}
    for line, row in zip(texts, table.rows, strict=True):
        covered = {index for index, bottom in bottoms.items() if bottom > row.bbox[1] + 1}
        rows.append(
            [
                merged_down(rows, i) if i in covered else joined((t or "").split("\n"))
                for i, t in enumerate(line)
            ]
        )
        bottoms |= {index: cell[3] for index, cell in enumerate(row.cells) if cell}
    return (
        Block(table.bbox[1], rows, [(column.bbox[0], column.bbox[2]) for column in table.columns])
        if cells
        else None
    )


class _Pages:
    """Builds a document from the blocks of its pages."""

    def __init__(self) -> None:
        self.document = Document()
        self.carried: list[Span] = []

    def add(self, page: int, found: list[Block]) -> None:
        continues, self.carried = bool(self.carried), []
        for number, block in enumerate(found):
            count = len(self.document.tables)
            if block.columns and continues and number <= _MARGIN_LINES and self._extend(page, block.rows):
                count -= 1
            else:
                self.document.add_table(page, block.rows)
            continues &= not block.columns
            if len(self.document.tables) > count:
                self.carried = block.columns if len(found) - number - 1 <= _MARGIN_LINES else []

    def _extend(self, page: int, rows: list[list[str]]) -> bool:
        """Add the rows to the previous table if they continue it, and return whether they did."""
        table = self.document.tables[-1]
        if len(rows[0]) != len(table.rows[0]) or any(map(is_bare_total, table.rows[-1])):
            return False
        repeated = sum(
            1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(rows[:3], table.rows, strict=False))
        )
        if (
            not repeated
            and _figures(table.rows[-1])
            and not any(map(_figures, rows[:1]))
            and all(rows[0][1:])
        ):
            return False
        table.rows += [row for row in rows[repeated:] if any(row)]
        table.last_page = page
        return True


def _figures(row: list[str]) -> bool:
    return any(is_value(cell) and not is_period(cell) for cell in row)
