"""Configures libraries for a model's code, so that numbers print in full and ordinary scripts work in a cell."""

import asyncio
import functools
import io
import math
import warnings
from typing import Any

from IPython.display import display_png

from sandbox.kernel.imports import SetUp, when_imported
from sandbox.namespace import library_settings

# A float has about this many significant digits. Any further digits are rounding noise.
_DIGITS = 15
_SMALLEST, _LARGEST = 1e-4, 1e16
_NO_WRAPPING = 100_000


def install(on_pandas: SetUp) -> None:
    """Configure each library when a cell imports it. `on_pandas` is called with pandas once it is configured."""
    for name in library_settings.LIBRARIES:
        when_imported(name, functools.partial(_set_up, name, on_pandas))
    when_imported("matplotlib.pyplot", _show_plots_on_any_backend)
    _allow_asyncio_run()


def _set_up(name: str, on_pandas: SetUp, module: Any) -> None:
    if name == "numpy":
        _set_up_numpy(module)
    elif name == "pandas":
        _set_up_pandas(module)
        on_pandas(module)
    library_settings.note_defaults(name)


def _set_up_numpy(numpy: Any) -> None:
    numpy.set_printoptions(formatter={"float_kind": lambda number: _spell(number, 8, trim=".")})


def _set_up_pandas(pandas: Any) -> None:
    shown = pandas.options.display
    shown.max_columns, shown.max_colwidth, shown.width = None, None, _NO_WRAPPING
    shown.float_format = lambda number: _spell(number, shown.precision, trim="0")
    # The image's version of pandas is fixed, so warnings about future versions would only waste the model's context.
    warnings.filterwarnings("ignore", category=pandas.errors.PandasChangeWarning)


def _spell(number: float, decimals: int, trim: Any) -> str:
    """Format a number with up to `decimals` decimals. Only very large or very small numbers get an exponent."""
    import numpy

    if isinstance(number, complex) or not math.isfinite(number):
        return str(number)
    if number and not _SMALLEST <= abs(number) < _LARGEST:
        return f"{number:.{decimals}g}"
    room = max(_DIGITS - len(str(int(abs(number)))), 0)
    return numpy.format_float_positional(number, min(decimals, room), trim=trim)


def _show_plots_on_any_backend(pyplot: Any) -> None:
    """Make `pyplot.show` display figures even after `matplotlib.use("Agg")`, when it would normally do nothing."""
    original = pyplot.show

    @functools.wraps(original)
    def show(*arguments: Any, **options: Any) -> None:
        if "inline" in pyplot.get_backend():
            original(*arguments, **options)
            return
        for number in pyplot.get_fignums():
            pyplot.figure(number).savefig(picture := io.BytesIO(), format="png", bbox_inches="tight")
            display_png(picture.getvalue(), raw=True)  # type: ignore[no-untyped-call]
        pyplot.close("all")

    pyplot.show = show


def _allow_asyncio_run() -> None:
    """Make `asyncio.run` work in a cell, which already runs inside the kernel's event loop.

    Allowing nested loops slows the kernel, so that is turned on only when a cell first calls `asyncio.run`.
    """
    original = asyncio.run

    @functools.wraps(original)
    def run(*arguments: Any, **options: Any) -> Any:
        import nest_asyncio2

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return original(*arguments, **options)
        nest_asyncio2.apply(loop)
        return loop.run_until_complete(*arguments)

    asyncio.run = run
