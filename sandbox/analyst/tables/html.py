"""Plans how to read HTML tables, which many systems export with the suffix `.xls`."""

import io
import re
from functools import partial
from typing import Any

import pandas as pd
from lxml import html

from sandbox.analyst.tables.columns import fix_columns
from sandbox.analyst.tables.encoding import Text
from sandbox.analyst.tables.grid import Grid, Merge
from sandbox.analyst.tables.headers import follow_layout
from sandbox.analyst.tables.layout import find_layout
from sandbox.analyst.tables.plan import NoTable, Plan, Tables, Unreadable
from sandbox.analyst.tables.rows import fix_rows
from sandbox.messages import Message


def tables(path: str, text: Text) -> Tables:
    """Each table of the page: its name, and a function that plans how to read it."""
    if "urn:schemas-microsoft-com:office:spreadsheet" in text.text[:4000] and "<Worksheet" in text.text:
        raise Unreadable(
            Message("it is an XML Spreadsheet 2003, which pandas does not read; save it as xlsx")
        )
    page = html.document_fromstring(text.text.encode(), parser=html.HTMLParser(encoding="utf-8"))
    # Count tables the way pandas does, so that the index in the loading call is right.
    found = [table for table in page.iter("table") if table.text_content().strip() and _shown(table)]
    chosen = [(index, table) for index, table in enumerate(found) if table.find(".//table") is None]
    if not chosen:
        raise NoTable(Message("a web page without a table"))
    for index, table in chosen:
        yield str(index) if len(chosen) > 1 else None, partial(_plan, path, text, table, index)


def _shown(element: Any) -> bool:
    return "display:none" not in element.get("style", "").replace(" ", "")


def _plan(path: str, text: Text, table: Any, index: int) -> Plan:
    markup = html.tostring(table, encoding="unicode", with_tail=False)
    grid = _grid(table)
    plan = Plan("html", f"pd.read_html({path!r}", partial(_load, markup), closing=f")[{index}]")
    plan.options["encoding"] = text.encoding.removesuffix("-sig")
    if any(re.search(r"\d,\d", cell) for row in grid.rows for cell in row):
        plan.options["thousands"] = None
    layout = find_layout(grid, whole=text.lines is None)
    if text.lines is not None:
        plan.warnings.append(
            Message("Only the start of the file was examined; it has more rows, perhaps totals too.")
        )
    follow_layout(plan, grid, layout)
    fix_columns(plan, fix_rows(plan, grid, layout))
    return plan


def _load(markup: str, options: dict[str, Any]) -> pd.DataFrame:
    return pd.read_html(io.StringIO(markup), **(options | {"encoding": None, "flavor": "lxml"}))[0]


def _span(cell: Any, name: str) -> int:
    span = cell.get(name, "1").strip()
    if span.isdigit() and int(span) > (1000 if name == "colspan" else 65534):
        raise Unreadable(Message("a cell has an impossible {attribute}", attribute=name))
    return max(1, int(span)) if span.isdigit() else 1


def _grid(table: Any) -> Grid:
    lines = [line for part in ("thead/tr", "tbody/tr", "tr", "tfoot/tr") for line in table.xpath(part)]
    grid = Grid([])
    busy_until: dict[int, int] = {}
    for row, line in enumerate(filter(_shown, lines)):
        cells: list[str] = []
        for cell in filter(_shown, line.xpath("td|th")):
            while busy_until.get(len(cells), 0) > row:
                cells.append("")
            merge = Merge(row, row + _span(cell, "rowspan"), len(cells), len(cells) + _span(cell, "colspan"))
            if (merge.bottom - row, merge.right - merge.left) != (1, 1):
                grid.merges.append(merge)
                busy_until |= dict.fromkeys(range(merge.left, merge.right), merge.bottom)
            cells += [" ".join(cell.text_content().split())] + [""] * (merge.right - merge.left - 1)
        grid.rows.append(cells)
    width = max(map(len, grid.rows), default=0)
    if not width:
        raise NoTable(Message("a table without cells"))
    grid.rows = [cells + [""] * (width - len(cells)) for cells in grid.rows]
    return grid
