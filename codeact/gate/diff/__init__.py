"""Describes how a file changed, for approval cards. Files are untrusted, so time and memory are limited."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import BinaryIO, NamedTuple

from codeact.errors import os_reason
from codeact.gate.diff import tables, texts
from codeact.gate.formats import Advice, ChangedFile, Diff, FileFormat, Line, Loss, Surroundings
from codeact.messages import Message, joined, plural
from codeact.text import one_line

Opener = Callable[[], BinaryIO]

_CHUNK = 1 << 20
_MAX_COMPARED = 2 << 30


class Description(NamedTuple):
    """A file's whole diff, with its losses. `format_failed` means that the losses are unknown."""

    diff: Diff
    losses: Sequence[Loss] = ()
    advice: Advice = Advice()
    format_failed: bool = False


def as_text(diff: Diff) -> str:
    """The diff as one text, which can still be translated."""
    return joined((line.text if isinstance(line, Line) else line for line in diff), "\n")


def describe_change(
    path: str,
    before: Opener | None,
    after: Opener | None,
    formats: Sequence[FileFormat],
    surroundings: Surroundings,
) -> Description:
    """Describe a created (`before` is None), modified or deleted (`after` is None) file.

    The first format that recognises the file describes it. If none does, the file is compared as text or bytes.
    """
    try:
        with ExitStack() as stack:
            old = stack.enter_context(before()) if before else None
            new = stack.enter_context(after()) if after else None
            return _describe(ChangedFile(path, old, new, surroundings), formats)
    except OSError as error:
        unreadable = Message(
            "The file changed, but its contents could not be read ({reason}).", reason=os_reason(error)
        )
        return Description([unreadable])


def _describe(file: ChangedFile, formats: Sequence[FileFormat]) -> Description:
    name, old, new = file.path.lower(), file.old, file.new
    versions = [version for version in (old, new) if version]
    offset = _first_difference(old, new) if old and new else 0
    if offset is None or not versions:
        return Description([Message("The contents are the same.")])
    heading = _heading(file, [version.seek(0, 2) for version in versions])
    failures = []
    for format in formats:
        if not name.endswith(format.suffixes):
            continue
        for version in versions:
            version.seek(0)
        try:
            found = format.compare(file)
        except Exception as error:
            reason = one_line(f"{type(error).__name__}: {error}"[:200])
            failures.append(Message("The file could not be compared in detail ({reason}).", reason=reason))
            continue
        if found:
            lost = [Message("Lost: {what}", what=loss.description) for loss in found.losses]
            diff = [*([heading] if found.shows_size else []), *failures, *lost, *found.diff]
            return Description(diff, found.losses, found.advice, bool(failures))
    details = _compare_text(name, old, new, offset) or ([_where(offset)] if old and new else [])
    return Description([heading, *failures, *details], format_failed=bool(failures))


def _heading(file: ChangedFile, sizes: list[int]) -> Line:
    if file.old and file.new:
        return Line("aside", Message("Size: {old:,} → {new:,} bytes", old=sizes[0], new=sizes[1]))
    if file.new:
        return Line("aside", plural("New file: {count} byte", "New file: {count:,} bytes", sizes[0]))
    return Line("aside", plural("Deleted file: {count} byte", "Deleted file: {count:,} bytes", sizes[0]))


def _where(offset: int) -> Message:
    if offset < _MAX_COMPARED:
        return Message("The first difference is at byte {offset:,}.", offset=offset)
    return Message("The first difference is somewhere after byte {offset:,}.", offset=offset)


def _compare_text(name: str, old: BinaryIO | None, new: BinaryIO | None, offset: int) -> Diff:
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
    after, zeros = tables.ignore_trailing_zeros(before, after) if is_table else (after, [])
    changes: Diff = [
        *(texts.compare_form(was, now) if was and now else []),
        *texts.compare(before, after, few=is_table),
        *zeros,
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
