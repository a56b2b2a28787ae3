"""Constant folding for strings and paths."""

import posixpath
import re
from collections.abc import Callable, Sequence
from itertools import islice, product
from string import Formatter

from codeact.gate.analysis.values import (
    ANY,
    MAX_TEXT,
    MAX_VALUES,
    WILDCARD,
    Arguments,
    Const,
    Text,
    Values,
    as_strings,
    clipped_text,
    container_of,
    in_order,
    join,
    sequence_of,
)

SOME_PATH: Values = (Text(WILDCARD, True),)
_PERCENT = re.compile(r"(%[^a-zA-Z%]{0,20}[a-zA-Z%])")
_STRING_METHODS = frozenset(
    {"lower", "upper", "strip", "lstrip", "rstrip", "removeprefix", "removesuffix", "replace"}
)


def combine(parts: Sequence[Values], build: Callable[..., str], is_path: bool = False) -> Values:
    """The strings that `build` makes from each combination of the parts."""
    choices = [as_strings(part) or [WILDCARD] for part in parts]
    limit = max(1, min(MAX_VALUES, 1024 // (len(parts) + 1)))
    built = [clipped_text(build(*choice), is_path) for choice in islice(product(*choices), limit + 1)]
    return join(tuple(built[:limit]), (Text(WILDCARD, is_path),) if len(built) > limit else ())


def concatenate(parts: Sequence[Values]) -> Values:
    return combine(parts, lambda *pieces: "".join(pieces))


def join_path(parts: Sequence[Values], is_path: bool) -> Values:
    return combine(parts, posixpath.join, is_path) if parts else (Text(".", is_path),)


def as_text(values: Values) -> Values:
    return combine([values], str)


def as_path(values: Values) -> Values:
    return combine([values], str, True)


def percent(template: str, values: Values) -> Values:
    """The result of `template % values`."""
    supply = iter(in_order(values) or (values,))
    parts: list[Values] = []
    for index, piece in enumerate(_PERCENT.split(template)):
        if index % 2 == 0 or piece == "%%":
            parts.append((Text(piece.replace("%%", "%")),))
        else:
            value = next(supply, ANY)
            parts.append(value if piece in ("%s", "%d") else ANY)
    return concatenate(parts)


def _format(template: str, arguments: Arguments) -> Values:
    try:
        fields = list(Formatter().parse(template))
    except ValueError:
        return ANY
    parts: list[Values] = []
    for position, (literal, name, spec, conversion) in enumerate(fields):
        parts.append((Text(literal),))
        if name is not None:
            index = position if not name else int(name) if re.fullmatch("[0-9]{1,3}", name) else None
            parts.append(ANY if spec or conversion else arguments.get(index, name))
    return concatenate(parts)


def string_method(value: str, name: str, arguments: Arguments) -> Values:
    """The result of a `str` method."""

    def apply(*given: str) -> str:
        if WILDCARD in "".join(given) or len(value) * len("".join(given)) > 16 * MAX_TEXT:
            return WILDCARD
        try:
            return str(getattr(value, name)(*given))
        except TypeError:
            return WILDCARD

    if name == "format":
        return _format(value, arguments)
    if name == "join" and (parts := in_order(arguments.get(0))) is not None:
        return combine(parts[:MAX_VALUES] + (ANY,) * (len(parts) > MAX_VALUES), lambda *p: value.join(p))
    if name == "split" and not arguments.every():
        return sequence_of(*((Text(word),) for word in value.split()))
    if name in ("split", "rsplit", "partition", "rpartition"):
        return _split(value, name, arguments)
    if name in ("encode", "decode"):
        return (Text(value),)
    return combine(arguments.positional, apply) if name in _STRING_METHODS else ANY


def _split(value: str, name: str, arguments: Arguments) -> Values:
    given = [
        option.value for part in arguments.positional for option in part if isinstance(option, Text | Const)
    ]
    exact = len(given) == len(arguments.positional) == sum(map(len, arguments.every()))
    if not exact or arguments.spread or WILDCARD in f"{value}{given[0] if given else ''}":
        return ANY
    try:
        pieces = getattr(value, name)(*given)
    except (TypeError, ValueError, OverflowError):
        return ANY
    return sequence_of(*((Text(piece),) for piece in pieces)) if len(pieces) <= MAX_VALUES else ANY


def half(path: Values, cut: Callable[[str], tuple[str, str]], which: int) -> Values:
    """One of the two parts into which `cut` splits a path. It is unknown if any of the path is."""
    return combine([path], lambda whole: WILDCARD if WILDCARD in whole else cut(whole)[which])


def path_attribute(path: str, name: str) -> Values | None:
    """A property of a `pathlib` path, or None if `name` is not one."""
    if name == "parents":
        return container_of(SOME_PATH)
    if name not in ("parent", "name", "stem", "suffix"):
        return None
    if WILDCARD in path:
        return (Text(WILDCARD, name == "parent"),)
    folder, base = posixpath.split(path.rstrip("/") or path)
    stem, suffix = posixpath.splitext(base)
    parts = {"parent": folder or ".", "name": base, "stem": stem, "suffix": suffix}
    return (Text(parts[name], name == "parent"),)


def path_method(path: str, name: str, arguments: Arguments) -> Values:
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
            return as_path(given)
        case "expanduser" | "as_posix" | "__str__" | "__fspath__":
            return (Text(path, name == "expanduser"),)
        case "glob" | "rglob":
            return container_of(
                combine([given], lambda pattern: posixpath.join(path, wildcards(pattern)), True)
            )
        case "iterdir":
            return container_of((clipped_text(posixpath.join(path, WILDCARD), True),))
        case "walk":
            return container_of(sequence_of(SOME_PATH, ANY, ANY))
        case "relative_to" | "readlink":
            return SOME_PATH
    return ANY


def wildcards(pattern: str) -> str:
    """A glob pattern with `WILDCARD` in place of its special characters."""
    return re.sub(r"[*?\[]+", WILDCARD, pattern)
