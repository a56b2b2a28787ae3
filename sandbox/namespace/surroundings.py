"""Saves and restores the kernel's state other than variables.

That is the working directory, `sys.path`, environment variables, imports, random states and library settings.
"""

import importlib
import os
import pickle
import random
import sys
import time
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sandbox.namespace import library_settings
from sandbox.workspace import ROOT


def directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ROOT


def capture(variables: dict[str, Any], random_state: object) -> dict[str, bytes]:
    """Pickle each part of the kernel's state. `random_state` is passed in, since a fork reseeds `random`."""
    packages = {v.__name__ for v in variables.values() if type(v) is types.ModuleType}
    parts: dict[str, Callable[[], object]] = {
        "directory": directory,
        "path": lambda: sys.path,
        "environment": _changed_environment,
        "modules": lambda: [name for name in sys.modules if name.partition(".")[0] in packages],
        "plots": _changed_plot_settings,
        "settings": library_settings.changed,
        "random": lambda: random_state,
        "numpy": lambda: sys.modules["numpy.random"].get_state(legacy=False),
    }
    captured = {}
    for name, part in parts.items():
        with suppress(Exception):
            captured[name] = pickle.dumps(part())
    return captured


def prepare(captured: dict[str, bytes], try_import: Callable[[str], object]) -> None:
    """Restore the state that the variables may need in order to load. Call this before loading them."""
    _apply(captured, "directory", os.chdir)
    _apply(captured, "path", lambda path: sys.path.extend(p for p in path if p not in sys.path))
    _apply(captured, "environment", os.environ.update)
    time.tzset()
    # `import a.b` binds only `a`, so `b` needs importing again by name.
    _apply(captured, "modules", lambda names: [try_import(name) for name in sorted(names)])


def finish(captured: dict[str, bytes]) -> None:
    """Restore the state that loading the variables could change. Call this after loading them."""
    _apply(captured, "plots", lambda changed: importlib.import_module("matplotlib").rcParams.update(changed))
    _apply(captured, "settings", library_settings.restore)
    _apply(captured, "random", random.setstate)
    _apply(captured, "numpy", lambda state: importlib.import_module("numpy.random").set_state(state))


def _apply(captured: dict[str, bytes], name: str, apply: Callable[[Any], object]) -> None:
    with suppress(Exception):
        if value := pickle.loads(captured[name]):
            apply(value)


_FIRST_ENVIRONMENT: dict[str, str] = {}


def note_environment() -> None:
    """Record the environment variables before a cell can change them."""
    _FIRST_ENVIRONMENT.update(os.environ)


def _changed_environment() -> dict[str, str]:
    """The environment variables that cells changed. The others describe this container, and the next may differ."""
    return {name: value for name, value in os.environ.items() if _FIRST_ENVIRONMENT.get(name) != value}


def _changed_plot_settings() -> dict[str, Any]:
    matplotlib = sys.modules["matplotlib"]
    first = dict(dict.items(matplotlib.rcParamsOrig))
    return {k: v for k, v in dict.items(matplotlib.rcParams) if k != "backend" and v != first.get(k)}
