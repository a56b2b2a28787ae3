"""The file that a batch's results go to. A named batch recognises its own file, so it can be run again."""

import os
from pathlib import Path

from codeact.batch.store import BatchStore
from codeact.outputs.line_file import LineFile
from codeact.outputs.output_file import OutputFile, ProtectedFiles
from codeact.runtime.blobs import digest_of
from codeact.store.store import Store
from codeact.values import Value


class _Written(Value):
    """The checksums of the file before and after the latest write, since the process may be killed mid-write."""

    checksums: tuple[str, ...] = ()


def results_file(
    path: Path, inputs: ProtectedFiles, overwrite: bool, name: str | None, jobs: str
) -> LineFile:
    """Open the results file. Raises unless `path` is unused, may be overwritten, or is as this batch left it.

    `jobs` is the path of the jobs file. A run with a different jobs file does not own the earlier results.
    """
    if name is None:
        return LineFile(OutputFile(path, inputs, overwrite), lambda checksum: None)
    log = BatchStore(Store(inputs.home), name).log
    places = (jobs if jobs == "-" else os.path.realpath(jobs), os.path.realpath(path.expanduser()))
    slot = f"results {digest_of(ascii(places).encode())}"
    known = (log.slot(slot, _Written) or _Written()).checksums
    output = OutputFile(path, inputs, overwrite, known)

    def remember(checksum: str) -> None:
        nonlocal known
        known = (*known[-1:], checksum)
        log.set_slot(slot, _Written(checksums=known))

    return LineFile(output, remember)
