"""Walks the input files and picks a reader for each by its content, within limits on time and number."""

import os
import re
import stat
import time
import warnings
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from sandbox.profile import typed
from sandbox.profile.delimited import plan_csv
from sandbox.profile.encoding import read_text
from sandbox.profile.plan import NoTable, Plan, Unreadable, listed, too_large
from sandbox.profile.summary import summarise

Record = dict[str, Any]
_SECONDS = 20
_MAX_TABLES = 200
_MAX_COLUMNS = 5000
_MAX_FILES = 1000
_DELIMITED = {".csv", ".tsv", ".tab", ".psv", ".xls"}
_MAYBE_DELIMITED = {".txt", ".dat", ".data", ""}
_LINES = {".jsonl", ".ndjson"}
_BINARY = {".xlsx": "workbook", ".xlsm": "workbook", ".parquet": "Parquet file"}
_BINARY |= {".sqlite": "SQLite database", ".sqlite3": "SQLite database"}
_TEXT = _DELIMITED | _MAYBE_DELIMITED | _LINES | {".json", ".html", ".htm"}


def profile_all(paths: list[str]) -> list[Record]:
    """One record for each table in `paths`, or for each file that has none."""
    deadline = time.monotonic() + _SECONDS
    records: list[Record] = []
    files = _walk(paths)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for path in islice(files, _MAX_FILES):
            columns = sum(len(record.get("columns", ())) for record in records)
            if len(records) >= _MAX_TABLES or columns > _MAX_COLUMNS or time.monotonic() > deadline:
                records.append({"path": path, "about": "not examined"})
            else:
                records += _profile(path, deadline)
    if more := sum(1 for _ in islice(files, 100_000)):
        records[-1]["unlisted"] = more
    return records


def _walk(paths: list[str]) -> Iterator[str]:
    """Every file in `paths`. Named files come first, since a folder may hold more than can be examined."""
    yield from (path for path in paths if not os.path.isdir(path))
    for top in filter(os.path.isdir, paths):
        empty = True
        for folder, folders, names in islice(os.walk(top), 20_000):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__")))
            for name in sorted(name for name in names if not name.startswith((".", "~$"))):
                empty = False
                yield os.path.join(folder, name).removeprefix("./")
        if empty:
            yield top


def _profile(path: str, deadline: float) -> list[Record]:
    records: list[Record] = []
    base: Record = {"path": path}
    try:
        base["size"] = _size(path)
        for table, make in islice(_tables(path), _MAX_TABLES):
            record = base | {"table": table}
            try:
                if records and time.monotonic() > deadline:
                    raise NoTable("not examined")
                plan = make()
                records.append(record | summarise(plan) | _if_large(path, plan))
            except Exception as error:
                records.append(record | _failure(error))
    # A damaged file can make a reader raise anything. That is reported for the file, and the rest go on.
    except Exception as error:
        records.append(base | _failure(error))
    return records


def _size(path: str) -> int:
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise Unreadable("the folder is empty or cannot be listed")
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("it is not a regular file")
    if not status.st_size:
        raise Unreadable("the file is empty")
    return status.st_size


def _failure(error: Exception) -> Record:
    if isinstance(error, NoTable):
        return {"about": str(error)}
    if isinstance(error, Unreadable):
        return {"error": str(error)}
    if isinstance(error, OSError) and error.strerror:
        return {"error": error.strerror.lower()}
    return {"error": f"it is damaged or in an unknown form ({type(error).__name__}: {str(error)[:120]!r})"}


def _tables(path: str) -> typed.Tables:
    suffix = os.path.splitext(path.lower().removesuffix(".gz"))[1]
    with open(path, "rb") as file:
        magic = file.read(16)
    if magic.startswith(b"PAR1"):
        yield None, partial(typed.plan_parquet, path)
    elif magic.startswith(b"SQLite format 3"):
        yield from typed.sqlite_tables(path)
    elif magic.startswith(b"PK\x03\x04"):
        yield from _zipped(path)
    elif magic.startswith(b"\xd0\xcf\x11\xe0") and suffix not in (".doc", ".ppt", ".msg"):
        from sandbox.profile.workbook import sheets

        if too_large(os.path.getsize(path) * 3):
            raise NoTable("a workbook too large to examine")
        yield from sheets(path, old=True)
    elif suffix in _TEXT or suffix in _BINARY:
        yield from _text_tables(path, suffix)
    else:
        raise NoTable("")


def _zipped(path: str) -> typed.Tables:
    from sandbox.profile.workbook import sheets

    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        raise Unreadable("it is damaged or cut short") from None
    if "xl/workbook.xml" in names:
        yield from sheets(path, old=False)
    elif path.lower().endswith((".xlsx", ".xls", ".xlsb", ".ods")):
        raise Unreadable("it is not in xlsx or xls format; save it as xlsx")
    else:
        raise NoTable(f"a zip archive of {listed(names, 5)}" if path.lower().endswith(".zip") else "")


def _text_tables(path: str, suffix: str) -> typed.Tables:
    wrong = Unreadable(f"it is damaged, or not a {_BINARY.get(suffix, 'table')} as its name says")
    try:
        text = read_text(path)
    except NoTable:
        if suffix in _MAYBE_DELIMITED:
            raise
        raise wrong from None
    start = text.text[:2000].lstrip("\ufeff \t\r\n")
    found: typed.Tables
    if re.match(r"(?i)<(!|\?xml|html|head|meta|body|style|table|div|h\d|p\b)", start) or ".htm" in suffix:
        from sandbox.profile.html import tables

        found = tables(path, text)
    elif suffix in _LINES or suffix == ".json" or re.match(r'(\[\s*)?\{\s*"', start):
        found = typed.json_tables(path, text, lines=suffix in _LINES and not start.startswith("["))
    elif suffix in _BINARY and not re.search("[,;\t]", start):
        raise wrong
    else:
        found = iter([(None, partial(plan_csv, path, text, suffix in _DELIMITED))])
    for table, make in found:
        yield table, partial(_with_warning, make, text.warning)


def _with_warning(make: Any, warning: str) -> Plan:
    plan: Plan = make()
    plan.warnings[:0] = [warning] if warning else []
    return plan


def _if_large(path: str, plan: Plan) -> Record:
    size = os.path.getsize(path) * (5 if path.lower().endswith(".gz") else 1)
    if plan.reader.startswith("pd.read_parquet"):
        form, size = "parquet", typed.parquet_bytes(path)
    elif plan.reader.startswith(("pd.read_json", "pd.json")):
        form, size = "json", size * 2
    elif plan.kind == "csv":
        form = "csv"
    else:
        return {}
    if plan.rows is None or not too_large(size):
        return {}
    from sandbox.profile.large import lazy_record

    return lazy_record(path, plan, form)
