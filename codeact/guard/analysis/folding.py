"""Works out strings and paths that are built from constants."""

import posixpath
import re
from collections.abc import Callable, Sequence
from itertools import islice, product
from string import Formatter

from codeact.guard.analysis.facts import (
    ANY,
    HOLE,
    MAX_FACTS,
    MAX_TEXT,
    Arguments,
    Const,
    Guess,
    Text,
    in_order,
    join,
    many,
    row,
    spellings,
    text,
)

SOME_PATH: Guess = (Text(HOLE, True),)
_PERCENT = re.compile(r"(%[^a-zA-Z%]{0,20}[a-zA-Z%])")
_STRING_METHODS = frozenset(
    {"lower", "upper", "strip", "lstrip", "rstrip", "removeprefix", "removesuffix", "replace"}
)


def combine(parts: Sequence[Guess], build: Callable[..., str], is_path: bool = False) -> Guess:
    """Build a string from each combination of the parts."""
    choices = [spellings(part) or [HOLE] for part in parts]
    limit = max(1, min(MAX_FACTS, 1024 // (len(parts) + 1)))
    built = [text(build(*choice), is_path) for choice in islice(product(*choices), limit + 1)]
    return join(tuple(built[:limit]), (Text(HOLE, is_path),) if len(built) > limit else ())


def concatenate(parts: Sequence[Guess]) -> Guess:
    return combine(parts, lambda *pieces: "".join(pieces))


def join_path(parts: Sequence[Guess], is_path: bool) -> Guess:
    return combine(parts, posixpath.join, is_path) if parts else (Text(".", is_path),)


def as_text(guess: Guess) -> Guess:
    return combine([guess], str)


def percent(template: str, values: Guess) -> Guess:
    """`template % values`."""
    supply = iter(in_order(values) or (values,))
    parts: list[Guess] = []
    for index, piece in enumerate(_PERCENT.split(template)):
        if index % 2 == 0 or piece == "%%":
            parts.append((Text(piece.replace("%%", "%")),))
        else:
            value = next(supply, ANY)
            parts.append(value if piece in ("%s", "%d") else ANY)
    return concatenate(parts)


def _format(template: str, arguments: Arguments) -> Guess:
    try:
        fields = list(Formatter().parse(template))
    except ValueError:
        return ANY
    parts: list[Guess] = []
    for position, (literal, name, spec, conversion) in enumerate(fields):
        parts.append((Text(literal),))
        if name is not None:
            index = position if not name else int(name) if re.fullmatch("[0-9]{1,3}", name) else None
            parts.append(ANY if spec or conversion else arguments.get(index, name))
    return concatenate(parts)


def string_method(value: str, name: str, arguments: Arguments) -> Guess:
    def apply(*given: str) -> str:
        if HOLE in "".join(given) or len(value) * len("".join(given)) > 16 * MAX_TEXT:
            return HOLE
        try:
            return str(getattr(value, name)(*given))
        except TypeError:
            return HOLE

    if name == "format":
        return _format(value, arguments)
    if name == "join" and (parts := in_order(arguments.get(0))) is not None:
        return combine(parts[:MAX_FACTS] + (ANY,) * (len(parts) > MAX_FACTS), lambda *p: value.join(p))
    if name == "split" and not arguments.every():
        return row(*((Text(word),) for word in value.split()))
    if name in ("split", "rsplit", "partition", "rpartition"):
        return _split(value, name, arguments)
    if name in ("encode", "decode"):
        return (Text(value),)
    return combine(arguments.positional, apply) if name in _STRING_METHODS else ANY


def _split(value: str, name: str, arguments: Arguments) -> Guess:
    given = [fact.value for part in arguments.positional for fact in part if isinstance(fact, Text | Const)]
    exact = len(given) == len(arguments.positional) == sum(map(len, arguments.every()))
    if not exact or arguments.spread or HOLE in f"{value}{given[0] if given else ''}":
        return ANY
    try:
        pieces = getattr(value, name)(*given)
    except (TypeError, ValueError, OverflowError):
        return ANY
    return row(*((Text(piece),) for piece in pieces)) if len(pieces) <= MAX_FACTS else ANY


def half(path: Guess, cut: Callable[[str], tuple[str, str]], which: int) -> Guess:
    """One half of a path that is cut in two. A hole may hide the cut."""
    return combine([path], lambda whole: HOLE if HOLE in whole else cut(whole)[which])


def path_attribute(path: str, name: str) -> Guess | None:
    """A property of a `pathlib` path, or None if `name` is not one."""
    if name == "parents":
        return many(SOME_PATH)
    if name not in ("parent", "name", "stem", "suffix"):
        return None
    if HOLE in path:
        return (Text(HOLE, name == "parent"),)
    folder, base = posixpath.split(path.rstrip("/") or path)
    stem, suffix = posixpath.splitext(base)
    parts = {"parent": folder or ".", "name": base, "stem": stem, "suffix": suffix}
    return (Text(parts[name], name == "parent"),)


def path_method(path: str, name: str, arguments: Arguments) -> Guess:
    """The result of a `pathlib` method."""
    folder, base = posixpath.split(path)
    stem, suffix = posixpath.splitext(base)
    given = arguments.get(0, "name", "stem", "suffix", "target")
    match name:
        case "joinpath":
            return join_path([(Text(path),), *arguments.positional], True)
        case "with_name":
            return combine([given], lambda new: posixpath.join(folder, new), True)
        case "with_stem":
            return combine([given], lambda new: posixpath.join(folder, new + suffix), True)
        case "with_suffix":
            return combine([given], lambda new: posixpath.join(folder, stem + new), True)
        case "rename" | "replace":
            return combine([given], str, True)
        case "expanduser" | "as_posix" | "__str__" | "__fspath__":
            return (Text(path, name == "expanduser"),)
        case "glob" | "rglob":
            return many(combine([given], lambda pattern: posixpath.join(path, wildcards(pattern)), True))
        case "iterdir":
            return many((text(posixpath.join(path, HOLE), True),))
        case "walk":
            return many(row(SOME_PATH, ANY, ANY))
        case "relative_to" | "readlink":
            return SOME_PATH
    return ANY


def wildcards(pattern: str) -> str:
    """A glob pattern with holes where it matches freely."""
    return re.sub(r"[*?\[]+", HOLE, pattern)
