"""Values on their way between a smolagents agent and its sandbox. Nothing is pickled in either direction."""

import ast
import base64
import datetime
import io
import json
import keyword
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from codeact.errors import UsageError
from codeact.runtime.cell import Cell

_MIME = "application/vnd.codeact.answer+json"

#: Defines `final_answer`. It ends the cell, and its arguments are among the cell's outputs, so they count
#: only if the cell does.
FINAL_ANSWER = f"""\
def final_answer(*values, **named):
    import base64, io, json
    from IPython.display import display
    def plain(value):
        png = io.BytesIO()
        if hasattr(value, 'savefig'):
            value.savefig(png, format='png')
        elif hasattr(value, 'getbands'):
            value.save(png, format='png')
        elif hasattr(value, 'to_dict'):
            table = hasattr(value, 'columns')
            return plain((value if value.index.names == [None] else value.reset_index()).to_dict('records')
                         if table else value.to_dict())
        elif hasattr(value, 'isoformat'):
            return value.isoformat()
        elif hasattr(value, 'tolist'):
            return plain(value.tolist())
        elif isinstance(value, dict):
            return {{'dict': [[plain(key), plain(item)] for key, item in value.items()]}}
        elif isinstance(value, (list, tuple, set, frozenset, range)):
            return [plain(item) for item in value]
        else:
            return value if value is None or isinstance(value, (str, int, float)) else str(value)
        return {{'png': base64.b64encode(png.getvalue()).decode()}}
    text = json.dumps(plain([values, named]))
    if len(text) > 4_000_000:
        raise ValueError('The answer is too large. Save it in a file, and give the name of that.')
    display({{{_MIME!r}: {{'json': text}}}}, raw=True)
    raise SystemExit
"""


class Packed(NamedTuple):
    """A variable as a file, and the cell that reads it. `{name}` and `{path}` are to be filled in."""

    data: bytes
    reader: str


def final_arguments(cell: Cell) -> tuple[list[Any], dict[str, Any]] | None:
    """What the cell gave `final_answer`, if it called that."""
    for output in cell.outputs:
        with suppress(KeyError, TypeError, ValueError, OSError, RecursionError):
            values, named = json.loads(output["data"][_MIME]["json"], object_hook=_revived)
            return list(values), dict(named)
    return None


def _revived(tagged: dict[str, Any]) -> Any:
    if "png" in tagged:
        from PIL import Image

        return Image.open(io.BytesIO(base64.b64decode(tagged["png"])), formats=["PNG"])
    return {_hashable(key): item for key, item in tagged["dict"]}


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def pack(name: str, value: Any) -> Packed:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot be a variable's name.")
    try:
        return _pack(value)
    except (
        ImportError,
        NotImplementedError,
        RecursionError,
        SyntaxError,
        TypeError,
        ValueError,
        OSError,
    ) as error:
        raise UsageError(
            f"The variable {name} ({type(value).__name__}) cannot be sent to the sandbox: {error}. "
            "Plain data, dates, tables, arrays and images can; give anything else as a file."
        ) from None


def _pack(value: Any) -> Packed:
    frame = "import pandas\n{name} = pandas.read_parquet({path})"
    if hasattr(value, "to_parquet"):
        return _saved(value.to_parquet, frame)
    if hasattr(value, "to_frame"):
        return _saved(value.to_frame(value.name or "value").to_parquet, f"{frame}.iloc[:, 0]")
    if hasattr(value, "getbands"):
        return _saved(
            lambda file: value.save(file, "PNG"), "import PIL.Image\n{name} = PIL.Image.open({path}).copy()"
        )
    if hasattr(value, "dtype"):
        import numpy

        reader = "import numpy\n{name} = numpy.load({path})[()]"
        return _saved(lambda file: numpy.save(file, value, allow_pickle=False), reader)
    text = "pathlib.Path({path}).read_text('utf-8')"
    if isinstance(value, datetime.date):
        kind = "datetime" if isinstance(value, datetime.datetime) else "date"
        reader = f"import datetime, pathlib\n{{name}} = datetime.{kind}.fromisoformat({text})"
        return Packed(value.isoformat().encode(), reader)
    with suppress(SyntaxError, ValueError):
        if ast.literal_eval(repr(value)) == value:
            return Packed(repr(value).encode(), f"import ast, pathlib\n{{name}} = ast.literal_eval({text})")
    # NaN has no literal.
    return Packed(json.dumps(value).encode(), f"import json, pathlib\n{{name}} = json.loads({text})")


def _saved(save: Callable[[io.BytesIO], object], reader: str) -> Packed:
    save(file := io.BytesIO())
    return Packed(file.getvalue(), reader)
