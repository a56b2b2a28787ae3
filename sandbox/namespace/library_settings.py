"""Saves and restores the settings inside libraries that change what later cells compute or print."""

import importlib
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import cloudpickle

Values = dict[str, Any]


class Access(NamedTuple):
    """How to read all of a module's settings, and how to write some of them."""

    read: Callable[[Any], Values]
    write: Callable[[Any, Values], object]


def _attributes(owner: Callable[[Any], object], *names: str) -> Access:
    """Access to settings that are attributes of one object."""

    def write(module: Any, values: Values) -> None:
        for name, value in values.items():
            setattr(owner(module), name, value)

    return Access(lambda module: {name: _copied(getattr(owner(module), name)) for name in names}, write)


def _copied(value: Any) -> Any:
    return value.copy() if hasattr(value, "copy") else value


def _functions(**pairs: tuple[str, str]) -> Access:
    """Access to settings that each have a getter and a setter function."""
    return Access(
        lambda module: {name: getattr(module, get)() for name, (get, _) in pairs.items()},
        lambda module, values: [getattr(module, pairs[name][1])(value) for name, value in values.items()],
    )


def _pandas_options(group: Any, kind: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name in dir(group):
        if isinstance(value := getattr(group, name), kind):
            yield from _pandas_options(value, kind, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _write_numpy(numpy: Any, values: Values) -> None:
    numpy.seterr(**values.pop("errors", {}))
    # Pass all the options, since `set_printoptions` resets the formatter if it is not given.
    numpy.set_printoptions(**{**numpy.get_printoptions(), **values})


#: The modules whose settings are saved. Snapshots store these module names and the settings' names.
LIBRARIES = {
    "locale": Access(
        lambda locale: {"all": locale.setlocale(locale.LC_ALL)},
        lambda locale, values: locale.setlocale(locale.LC_ALL, values["all"]),
    ),
    "decimal": _attributes(
        lambda decimal: decimal.getcontext(), "prec", "rounding", "Emin", "Emax", "capitals", "clamp", "traps"
    ),
    "calendar": _functions(first_weekday=("firstweekday", "setfirstweekday")),
    "csv": _functions(field_size=("field_size_limit", "field_size_limit")),
    "sys": _functions(
        recursion=("getrecursionlimit", "setrecursionlimit"),
        digits=("get_int_max_str_digits", "set_int_max_str_digits"),
    ),
    "numpy": Access(lambda numpy: {**numpy.get_printoptions(), "errors": numpy.geterr()}, _write_numpy),
    "pandas": Access(
        lambda pandas: dict(_pandas_options(pandas.options, type(pandas.options))),
        lambda pandas, values: [pandas.set_option(name, value) for name, value in values.items()],
    ),
    "sklearn": Access(
        lambda sklearn: sklearn.get_config(), lambda sklearn, values: sklearn.set_config(**values)
    ),
    "mpmath": _attributes(lambda mpmath: mpmath.mp, "prec"),
}

_defaults: dict[str, Values] = {}


def note_defaults(library: str) -> None:
    """Record a library's settings before a cell can change them, so that only the changes need to be saved."""
    _defaults[library] = _read(library)


def changed() -> list[tuple[str, str, bytes]]:
    """The library, name and pickled value of each setting that cells changed."""
    found = []
    for library, defaults in _defaults.items():
        with suppress(Exception):
            for name, value in _read(library).items():
                with suppress(Exception):
                    if value != defaults.get(name):
                        found.append((library, name, cloudpickle.dumps(value)))
    return found


def restore(settings: list[tuple[str, str, bytes]]) -> None:
    """Apply what `changed` returned."""
    for library, name, value in settings:
        with suppress(Exception):
            module = importlib.import_module(library)
            with warnings.catch_warnings(action="ignore"):
                LIBRARIES[library].write(module, {name: pickle.loads(value)})


def _read(library: str) -> Values:
    # Reading a deprecated option would print a warning.
    with warnings.catch_warnings(action="ignore"):
        return LIBRARIES[library].read(sys.modules[library])
