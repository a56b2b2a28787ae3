"""Plans the reading of text tables separated by commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import pandas as pd

from sandbox.analyst.tables import numbers
from sandbox.analyst.tables.columns import fix_columns
from sandbox.analyst.tables.encoding import Text, last_lines
from sandbox.analyst.tables.grid import Grid
from sandbox.analyst.tables.headers import follow_layout
from sandbox.analyst.tables.layout import Layout, find_layout
from sandbox.analyst.tables.plan import SAMPLE_BYTES, NoTable, Plan, Tables, Unreadable, quote
from sandbox.analyst.tables.regions import separate_tables, table_names
from sandbox.analyst.tables.rows import fix_rows
from sandbox.analyst.tables.totals import TOTAL
from sandbox.messages import Message

_MAX_RECORDS = 200_000
_MAX_FIELDS = 20_000
_SEPARATORS = "\t;|,"


def csv_tables(path: str, text: Text, expected: bool) -> Tables:
    """The tables in a text file.

    `expected` means that the file's suffix implies a table, even with only one column.
    """
    csv.field_size_limit(SAMPLE_BYTES)
    content = text.text.removeprefix("\ufeff")
    declared = re.match(r'"?sep=(.)"?[,;\t]*\r?[\r\n]', content, re.IGNORECASE)
    quoting = _quoting(content)
    sep = declared[1] if declared else _separator(content, expected, quoting)
    plan = Plan(
        "csv", f"pd.read_csv({path!r}", partial(_load, content.encode(), {}), estimated=text.estimated
    )
    if sep != ",":
        plan.options["sep"] = sep
    if text.encoding not in ("utf-8", "utf-8-sig"):
        plan.options["encoding"] = text.encoding
    if text.damaged:
        plan.options["encoding_errors"] = "replace"
    if "\0" in content:
        plan.warnings.append(Message("The file holds NUL characters; text after one may be cut off."))
    grid = Grid(_records(plan, content, sep, quoting))
    if "\r" in content and "\n" not in content:
        # If lines end in a bare carriage return, pandas' C parser miscounts empty lines and first fields when it
        # skips rows.
        plan.options |= {"engine": "python"} if text.lines is None else {"lineterminator": "\r"}
    if declared:
        grid.rows[0] = []
    if not any(map(grid.filled, range(min(200, len(grid.rows))))):
        raise Unreadable(Message("the file has no data in its first lines"))
    lines = text.lines or (len(content.splitlines()) if len(grid.rows) == _MAX_RECORDS else None)
    if lines is not None:
        plan.estimated |= any("\n" in cell for row in grid.rows[:5000] for cell in row)
        _check_end(plan, path, text.encoding, sep, grid.width)
    parts = separate_tables(grid) if lines is None else [grid]
    for name, part in zip(table_names(parts), parts, strict=True):
        yield name if len(parts) > 1 else None, partial(_complete, plan.copy(), part, lines)


def plan_rows(source: str, content: str, has_header: bool = False) -> Plan:
    """Plan the reading of one table that the expression `source` gives as plain CSV text."""
    csv.field_size_limit(SAMPLE_BYTES)
    grid = Grid(_split(content, ",", _MAX_RECORDS + 1))
    if len(grid.rows) > _MAX_RECORDS:
        raise Unreadable(Message("its table has more than {limit:,} rows", limit=_MAX_RECORDS))
    plan = Plan("csv", f"pd.read_csv({source}", partial(_load, content.encode(), {}))
    return _complete(plan, grid, None, Layout(0, 1, len(grid.rows)) if has_header else None)


def _complete(plan: Plan, grid: Grid, lines: int | None, layout: Layout | None = None) -> Plan:
    layout = layout or find_layout(grid, whole=lines is None)
    if lines is not None:
        plan.rows = lines - layout.body
    if not grid.columns:
        _ragged(plan, grid, layout)
    follow_layout(plan, grid, layout)
    fix_columns(plan, fix_rows(plan, grid, layout))
    return plan


def _load(data: bytes, earlier: dict[str, pd.DataFrame], options: dict[str, Any]) -> pd.DataFrame:
    """Read the sample. A plan is often run again with the same options, so `earlier` caches the last two results."""
    if (key := repr(options)) not in earlier:
        if len(earlier) > 1:
            del earlier[next(iter(earlier))]
        limit = {} if "skipfooter" in options else {"nrows": _MAX_RECORDS}
        earlier[key] = pd.read_csv(io.BytesIO(data), **(limit | options | {"encoding": "utf-8"}))
    return earlier[key].copy(deep=False)


def _split(content: str, sep: str, limit: int, **dialect: Any) -> list[list[str]]:
    return list(islice(csv.reader(io.StringIO(content, newline=""), delimiter=sep, **dialect), limit))


def _quoting(content: str) -> dict[str, Any]:
    """The options for fields in single quotes, and for quotes escaped with a backslash."""
    head, options = content[:4000], {}
    with suppress(csv.Error):
        if "'" in head and csv.Sniffer().sniff(head, _SEPARATORS).quotechar == "'":
            options["quotechar"] = "'"
    mark, ends = options.get("quotechar", '"'), f"{_SEPARATORS}\r\n"
    # An apostrophe also begins '90s and, in Excel's exports, '007.
    opened = len(re.findall(f"(?:^|[{ends}]) ?'", head))
    if options and len(re.findall(f"'(?:$|[{ends}])", head)) < max(2, opened - 1, opened * 0.9):
        mark, options = '"', {}
    if re.search(rf"(?<!\\)\\{mark}[^{ends}{mark}]", content):
        options["escapechar"] = "\\"
    return options


def _separator(content: str, expected: bool, quoting: dict[str, Any]) -> str:
    """The separator that splits the most lines, including the header, into the same number of fields."""
    best, best_score = ",", (0.0, False, 0)
    for sep in _SEPARATORS:
        rows = [row for row in _split(content[:200_000], sep, 200, skipinitialspace=True, **quoting) if row]
        counts = Counter(len(row) for row in rows if len(row) > 1)
        if not counts:
            continue
        width, count = max(counts.items(), key=lambda item: (item[1], item[0]))
        head = next(row for row in rows if len(row) > 1)
        # In a single column of decimal commas, the commas split every line but the header.
        if width == 2 and len(rows[0]) == 1 and all(numbers.parse(sep.join(row)) for row in rows[1:]):
            best = ";" if best_score[0] == 0 else best
            continue
        if sep != "," and len(rows[0]) == 1 and counts.total() < len(rows) / 2 and count < 3:
            continue
        worded = not any(map(numbers.parse, head))
        score = ((count + counts.total()) / 2 / len(rows) + 0.3 * worded, sep != ",", width)
        if (counts.total() >= len(rows) / 4 or len(rows[0]) > 1) and score > best_score:
            best, best_score = sep, score
    if not expected and (best_score[0] < 1.15 or content.strip().count("\n") < 1):
        raise NoTable(Message("text"))
    return best


def _records(plan: Plan, content: str, sep: str, quoting: dict[str, Any]) -> list[list[str]]:
    head = next((row for row in _split(content, sep, 20, **quoting) if len(row) > 1), [])
    if len(head) > _MAX_FIELDS:
        raise Unreadable(Message("it has {count} columns, too many to examine", count=len(head)))
    dialect = dict(quoting)
    if head and all(cell.startswith(" ") for cell in head[1:]):
        dialect["skipinitialspace"] = True
    rows = None
    try:
        rows = _split(content, sep, _MAX_RECORDS, strict=True, **dialect)
    except csv.Error as error:
        if "end of data" in str(error):
            dialect["quoting"] = csv.QUOTE_NONE
            plan.warnings.append(
                Message("A quotation mark is never closed, so quotes are read as ordinary text.")
            )
    plan.options |= dialect
    return rows or _split(content, sep, _MAX_RECORDS, **dialect)


def _ragged(plan: Plan, grid: Grid, layout: Layout) -> None:
    """Handle rows with too many or too few fields. pandas would refuse them, or shift every column."""
    width = max(map(len, grid.rows[layout.start : max(layout.body, layout.start + 1)]))
    body = [
        (n, row) for n, row in enumerate(grid.rows[layout.body : layout.end], layout.body + 1) if any(row)
    ]
    long = [n for n, row in body if any(cell.strip() for cell in row[width:])]
    short = [n for n, row in body if len(row) < width and not TOTAL.fullmatch(row[0].strip())]
    if long and len(long) == len(body) and all(len(row) == width + 1 for _, row in body):
        plan.steps.append(".reset_index()")
        plan.warnings.append(
            Message("Each row has one more field than the header; the first is read as 'index'.")
        )
        return
    if any(len(row) > width for row in grid.rows[layout.body : layout.end]):
        plan.options["usecols"] = range(width)
    if long:
        plan.warnings.append(
            Message(
                "{count} row(s), first at line {line}, have more fields than the header; their values "
                "may be in the wrong columns or lost.",
                count=len(long),
                line=long[0],
            )
        )
    if short:
        plan.warnings.append(
            Message(
                "{count} row(s), first at line {line}, have fewer fields than the header; their values "
                "may be in the wrong columns or lost.",
                count=len(short),
                line=short[0],
            )
        )


def _check_end(plan: Plan, path: str, encoding: str, sep: str, width: int) -> None:
    if path.lower().endswith(".gz"):
        return
    for line in last_lines(path, encoding):
        cells = [cell.strip('" ') for cell in line.split(sep)]
        if any(map(TOTAL.fullmatch, cells[:4])) or (width > 2 and sum(map(bool, cells)) == 1):
            plan.warnings.append(
                Message("Near the end is a total or a note; leave it out: {line}", line=quote(line, 40))
            )
            return
