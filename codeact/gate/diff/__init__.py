"""Describes how a file changed, for approval cards. Files are untrusted, so time and memory are bounded."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import BinaryIO

from codeact.analyst.office import documents, workbooks
from codeact.gate.diff import tables, texts
from codeact.messages import Message

Opener = Callable[[], BinaryIO]

_CHUNK = 1 << 20
_MAX_COMPARED = 2 << 30


def describe_change(path: str, before: Opener | None, after: Opener | None) -> str:
    """Describe a created (`before` is None), modified or deleted (`after` is None) file."""
    try:
        with ExitStack() as stack:
            old = stack.enter_context(before()) if before else None
            new = stack.enter_context(after()) if after else None
            return "\n".join(_describe(path.lower(), old, new))
    except OSError as error:
        return Message(
            "The file changed, but its contents could not be read ({strerror}).",
            strerror=error.strerror or error,
        )


def _describe(name: str, old: BinaryIO | None, new: BinaryIO | None) -> list[str]:
    sizes = [file.seek(0, 2) for file in (old, new) if file]
    offset = _first_difference(old, new) if old and new else 0
    if offset is None or not sizes:
        return [Message("The contents are the same.")]
    if old and new:
        heading = Message("Size: {sizes:,} → {sizes2:,} bytes", sizes=sizes[0], sizes2=sizes[1])
        where = "at" if offset < _MAX_COMPARED else Message("somewhere after")
        fallback = Message("The first difference is {where} byte {offset:,}.", where=where, offset=offset)
    else:
        heading = f"{'New' if new else 'Deleted'} file: {sizes[0]:,} bytes"
        fallback = ""
    if name.endswith((".xlsx", ".xlsm")) and (details := workbooks.describe(old, new)):
        return [heading, *details]
    if name.endswith((".docx", ".docm", ".pptx", ".pptm")) and (details := documents.describe(old, new)):
        return [heading, *details]
    details = _as_text(name, old, new, offset) or [fallback]
    return [heading, *filter(None, details)]


def _as_text(name: str, old: BinaryIO | None, new: BinaryIO | None, offset: int) -> list[str]:
    was, now = (texts.TextFile.open(file, offset) if file else None for file in (old, new))
    if (old and not was) or (new and not now):
        if old and new and (was or now):
            kinds = Message("Was text, is now binary.") if was else Message("Was binary, is now text.")
            return [kinds, *(texts.compare(texts.NOTHING, now.excerpt(0)) if now else [])]
        return [
            Message("Binary content; the first difference is at byte {offset:,}.", offset=offset)
            if old and new
            else Message("Binary content.")
        ]
    is_table = name.endswith((".csv", ".tsv", ".tab"))
    shapes = [tables.measure(file, name) if file and is_table else None for file in (was, now)]
    start = texts.shared_start(was, now, offset)
    before, after = (file.excerpt(start) if file else texts.NOTHING for file in (was, now))
    after, respelled = tables.without_respelling(before, after) if is_table else (after, [])
    changes = [
        *(texts.compare_form(was, now) if was and now else []),
        *texts.compare(before, after, few=is_table),
        *respelled,
    ]
    if was and now and not changes:
        changes = [
            Message(
                "The lines compared read the same, but the bytes differ from byte {offset:,} on.",
                offset=offset,
            )
        ]
    return [*tables.compare(shapes[0], shapes[1]), *changes]


def _first_difference(old: BinaryIO, new: BinaryIO) -> int | None:
    old.seek(0)
    new.seek(0)
    for offset in range(0, _MAX_COMPARED, _CHUNK):
        left, right = old.read(_CHUNK), new.read(_CHUNK)
        if left != right:
            return offset + texts.shared_length(left, right)
        if not left:
            return None
    return _MAX_COMPARED
