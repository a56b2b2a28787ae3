"""Writes a batch's results to a file, a line at a time."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from codeact.errors import CodeActError
from codeact.messages import Message
from codeact.outputs.output_file import OutputFile


class LineFile:
    """Writes a new file line by line. An existing file is replaced only after the last line.

    Before each change to the file, `remember` is called with the checksum that the file is about to have.
    """

    def __init__(self, output: OutputFile, remember: Callable[[str], None]) -> None:
        self._output, self._remember = output, remember
        self._file: BinaryIO | None = None
        self._in_place, self._hash = False, hashlib.sha256()

    def add(self, line: str) -> None:
        """Write one line."""
        if self._file is None:
            descriptor = self._output.create()
            self._in_place = descriptor is not None
            self._file = tempfile.TemporaryFile() if descriptor is None else open(descriptor, "wb")  # noqa: SIM115
        self._hash.update(data := f"{line}\n".encode())
        if self._in_place:
            self._remember(self._hash.hexdigest())
        self._file.write(data)
        self._file.flush()

    def close(self, complete: bool) -> Path | None:
        """Finish the file.

        Lines that are not `complete` never replace an existing file. They are saved beside it, at the path returned.
        """
        if self._file is None:
            return None
        with self._file as file:
            if self._in_place:
                return None
            file.seek(0)
            if not complete:
                return self._output.write_beside(file)
            try:
                self._remember(self._hash.hexdigest())
                self._output.write(file)
            except CodeActError as error:
                file.seek(0)
                error.add_note(
                    Message("The new results are in {path}.", path=self._output.write_beside(file))
                )
                raise
        return None
