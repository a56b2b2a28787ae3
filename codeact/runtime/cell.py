"""`Cell`, the result of running code, and `Outputs`, which collects its output in bounded memory."""

import base64
import binascii
import json
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

from pydantic import computed_field

from codeact import display
from codeact.language import translate
from codeact.messages import Message, Text, joined
from codeact.runtime.progress_lines import ProgressLines, dropped_note
from codeact.text import listed
from codeact.values import Value

Status = Literal["ok", "error", "timeout", "interrupted", "out_of_memory", "crashed"]
Output = dict[str, Any]


_MAX_RICH_BYTES = 32 << 20
_MAX_RICH_OUTPUTS = 500
# A cell's value and its error arrive last. So that they are not dropped, they may exceed the limits on displays by
# this much.
_RESERVE_BYTES, _RESERVE_OUTPUTS = 8 << 20, 4
_MAX_STREAM_OUTPUTS = 5000

_OMISSION_END = " characters omitted]"


class Change(Value):
    """A file that a cell created, modified or deleted."""

    path: str
    kind: Literal["created", "modified", "deleted"]


def describe_change(path: str, kind: str) -> Message:
    """A path and how the file changed, for a list in a note. `kind` is one of `Change`'s kinds."""
    if kind == "created":
        return Message("{path} (created)", path=path)
    return (
        Message("{path} (deleted)", path=path)
        if kind == "deleted"
        else Message("{path} (modified)", path=path)
    )


class CellError(Value):
    """Why a cell failed: its exception, or what stopped it."""

    name: str
    message: Text
    traceback: str = ""

    def __str__(self) -> str:
        return Message("{subject}: {problem}", subject=self.name, problem=self.message)


class Cell(Value):
    """The result of running one cell.

    `outputs` are in order, in Jupyter's nbformat. `restarted` means that the kernel was lost, with its
    variables. `warnings` name calls that succeeded but probably gave a wrong result.
    """

    code: str
    status: Status
    outputs: list[Output] = []
    error: CellError | None = None
    changes: list[Change] = []
    truncated: bool = False
    restarted: bool = False
    seconds: float = 0
    warnings: list[Text] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stdout(self) -> str:
        """What the cell wrote to stdout."""
        return self._stream("stdout")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def stderr(self) -> str:
        """What the cell wrote to stderr."""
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
        """Everything that a terminal would have shown, in order."""
        return "".join(map(output_text, self.outputs))

    def _repr_html_(self) -> str:
        return cell_html(self, plots=True, colour=display.GREY if self.status == "ok" else display.RED)

    def _stream(self, name: str) -> str:
        return "".join(output["text"] for output in self.outputs if output.get("name") == name)


#: Each status as a message. The English is the status itself, because the audit log's JSON records it.
STATUS_NAMES: dict[Status, Message] = {
    "ok": Message("ok"),
    "error": Message("error"),
    "timeout": Message("timeout"),
    "interrupted": Message("interrupted"),
    "out_of_memory": Message("out_of_memory"),
    "crashed": Message("crashed"),
}


def cell_html(cell: Cell, plots: bool, colour: str) -> str:
    """The HTML with which Jupyter shows a cell. HTML that the cell's own code produced is never included."""
    parts = [display.block(cell.code.rstrip(), f"background:{display.GREY};padding:.4em")]
    if text := cell.text.replace("\r\n", "\n").rstrip("\n"):
        parts.append(display.block(text, "padding:.4em;max-height:30em;overflow:auto;white-space:pre"))
    if cell.error and cell.status != "error":
        parts.append(display.block(translate(str(cell.error)), f"background:{display.RED}"))
    parts += map(display.plot, cell.images if plots else ())
    facts = [
        Message("{status} in {seconds:.2f} s", status=STATUS_NAMES[cell.status], seconds=cell.seconds),
        Message("output cut short") if cell.truncated else None,
        listed([describe_change(change.path, change.kind) for change in cell.changes]),
    ]
    parts.append(display.aside(translate(joined(facts, "; "))))
    return display.frame("".join(parts), colour)


def output_text(output: Output) -> str:
    """One output as a terminal would show it."""
    if output["output_type"] == "stream":
        return str(output["text"])
    if output["output_type"] == "error":
        return "\n".join(output["traceback"]) + "\n"
    text = output["data"].get("text/plain", "")
    return f"{text}\n" if text and "image/png" not in output["data"] else ""


def clip(text: str, limit: int) -> str:
    """Shorten text to about `limit` characters. Keeps the start and the end, and says how much was omitted."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return text[:half] + _omitted(len(text) - 2 * half) + text[len(text) - half :]


def _omitted(count: int) -> str:
    return f"\n[{count:,}{_OMISSION_END}\n"


def has_omission(output: str) -> bool:
    """Whether the middle of a cell's output was left out. The kernel marks a long value in the same way."""
    return _OMISSION_END in output


class Outputs:
    """Collects a cell's outputs. Past `limit` characters of text, it keeps the start and the end.

    A line that is redrawn, such as a progress bar, counts only once, in its final state.
    """

    def __init__(self, limit: int, listener: Callable[[Output], object] | None) -> None:
        self._limit, self._listener = limit, listener
        self._head: list[Output] = []
        self._tail: deque[Output] = deque()
        self._head_size = self._tail_size = self._rich_size = self._rich_count = 0
        self._omitted_characters = self._omitted_displays = 0
        self._omitted_from = "stdout"
        self._lines = {"stdout": ProgressLines(), "stderr": ProgressLines()}
        # The part of an unfinished line that has already been sent to the listener.
        self._previewed = ""
        self.truncated = False

    def add(self, output: Output) -> None:
        """Add the next output. It is passed to the listener once it is certain to be kept."""
        stream = output["name"] if output["output_type"] == "stream" else None
        ends_cell = output["output_type"] in ("execute_result", "error")
        for name, lines in self._lines.items():
            if name != stream:
                self._add_text(name, lines.finish() if ends_cell else lines.release_unfinished())
        if stream:
            self._add_text(stream, self._lines[stream].feed(output["text"]))
            self._preview(stream)
        elif self._admit(output):
            (self._tail.append if self._tail else self._keep)(output)

    def finish(self) -> list[Output]:
        """Return the outputs that were kept, with a note wherever something was omitted."""
        for name, lines in self._lines.items():
            self._add_text(name, lines.finish())
        if self._omitted_characters:
            self._keep(_stream(self._omitted_from, _omitted(self._omitted_characters)))
        while self._tail:
            self._keep(self._tail.popleft())
        if self._omitted_displays:
            self._keep(
                _stream(
                    "stderr",
                    f"[{self._omitted_displays:,} displays omitted]\n",
                )
            )
        if dropped := sum(lines.dropped for lines in self._lines.values()):
            unfinished = self._head and self._head[-1].get("text", "\n")[-1] != "\n"
            self._keep(_stream("stderr", ("\n" if unfinished else "") + dropped_note(dropped)))
        return self._head

    def _admit(self, output: Output) -> bool:
        text = output.get("data", {}).get("text/plain", "")
        if len(text) > self._limit:
            output["data"]["text/plain"], self.truncated = clip(text, self._limit), True
        size = len(json.dumps(output))
        last = output["output_type"] != "display_data"
        if (
            self._rich_size + size > _MAX_RICH_BYTES + last * _RESERVE_BYTES
            or self._rich_count >= _MAX_RICH_OUTPUTS + last * _RESERVE_OUTPUTS
        ):
            self._omitted_displays += 1
            self.truncated = True
            return False
        self._rich_size += size
        self._rich_count += 1
        return True

    def _room(self) -> int:
        full = self._tail or len(self._head) > _MAX_STREAM_OUTPUTS
        return 0 if full else self._limit // 2 - self._head_size

    def _preview(self, name: str) -> None:
        """Send an unfinished line to the listener right away, even though it may still be redrawn."""
        if self._listener and (new := self._lines[name].unfinished[len(self._previewed) : self._room()]):
            self._previewed += new
            self._listener(_stream(name, new))

    def _add_text(self, name: str, text: str) -> None:
        room = self._room()
        if text[:room]:
            self._head_size += len(text[:room])
            self._keep(_stream(name, text[:room]))
        if text[room:]:
            self._tail_size += len(text[room:])
            _merge(self._tail, _stream(name, text[room:]))
            self._trim_tail()

    def _trim_tail(self) -> None:
        while (excess := self._head_size + self._tail_size - self._limit) > 0 or (
            len(self._tail) > _MAX_STREAM_OUTPUTS
        ):
            oldest = self._tail.popleft()
            if oldest["output_type"] != "stream":
                self._keep(oldest)
                continue
            cut = min(excess, len(oldest["text"])) if excess > 0 else len(oldest["text"])
            if rest := oldest["text"][cut:]:
                self._tail.appendleft(_stream(oldest["name"], rest))
            self._tail_size -= cut
            self._omitted_characters += cut
            self._omitted_from, self.truncated = oldest["name"], True

    def _keep(self, output: Output) -> None:
        _merge(self._head, output)
        previewed, self._previewed = self._previewed, ""
        if previewed and (text := output.get("text")):
            rest = text.removeprefix(previewed) if text.startswith(previewed) else f"\n{text}"
            output = _stream(output["name"], rest)
        if self._listener and output.get("text") != "":
            self._listener(output)


def _stream(name: str, text: str) -> Output:
    return {"output_type": "stream", "name": name, "text": text}


def _merge(outputs: list[Output] | deque[Output], output: Output) -> None:
    if outputs and "name" in output and outputs[-1].get("name") == output["name"]:
        outputs[-1] = _stream(output["name"], outputs[-1]["text"] + output["text"])
    else:
        outputs.append(output)
