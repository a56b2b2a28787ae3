"""Names for a second version of a file."""

import itertools
from collections.abc import Collection
from pathlib import PurePosixPath

# These lengths keep the name, with its label, within the limit on file names in any language.
_MAX_STEM, _MAX_SUFFIX = 48, 10


def spare_name(path: str, taken: Collection[str]) -> str:
    """A free path beside `path`, such as "sales (earlier).csv"."""
    given = PurePosixPath(path)
    labels = (f"earlier {number}" if number > 1 else "earlier" for number in itertools.count(1))
    names = (f"{given.stem[:_MAX_STEM]} ({label}){given.suffix[:_MAX_SUFFIX]}" for label in labels)
    return next(spare for name in names if (spare := str(given.with_name(name))) not in taken)
