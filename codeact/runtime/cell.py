"""What running a cell gave."""

import base64
import binascii
from contextlib import suppress
from typing import Any, Literal

from pydantic import computed_field

from codeact.display import cell_html
from codeact.values import Value

Status = Literal["ok", "error", "timeout", "interrupted", "out_of_memory", "crashed"]
Output = dict[str, Any]


class Change(Value):
    path: str
    kind: Literal["created", "modified", "deleted"]


class CellError(Value):
    name: str
    message: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.message}"


class Cell(Value):
    """`outputs` are in order, as nbformat has them. `restarted` means that the cell cost its kernel."""

    code: str
    status: Status
    outputs: list[Output] = []
    error: CellError | None = None
    changes: list[Change] = []
    truncated: bool = False
    restarted: bool = False
    seconds: float = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stdout(self) -> str:
        return self._stream("stdout")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stderr(self) -> str:
        return self._stream("stderr")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def value(self) -> str | None:
        """The text of the last expression."""
        results = [output["data"] for output in self.outputs if output["output_type"] == "execute_result"]
        return results[-1].get("text/plain") if results else None

    @property
    def images(self) -> list[bytes]:
        """The PNG displays."""
        images = []
        for output in self.outputs:
            with suppress(KeyError, binascii.Error, ValueError):
                images.append(base64.b64decode(output["data"]["image/png"]))
        return images

    @property
    def text(self) -> str:
        """All that a terminal would have shown, in order."""
        return "".join(map(output_text, self.outputs))

    def _repr_html_(self) -> str:
        return cell_html(self)

    def _stream(self, name: str) -> str:
        return "".join(output["text"] for output in self.outputs if output.get("name") == name)


def output_text(output: Output) -> str:
    if output["output_type"] == "stream":
        return str(output["text"])
    if output["output_type"] == "error":
        return "\n".join(output["traceback"]) + "\n"
    text = output["data"].get("text/plain", "")
    return f"{text}\n" if text and "image/png" not in output["data"] else ""
