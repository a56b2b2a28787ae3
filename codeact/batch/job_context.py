"""A job on its way through a batch, and what all of that batch's jobs share."""

import json
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from codeact.batch.jobs import Job
from codeact.batch.store import BatchStore, Record
from codeact.errors import FileError, StoreError
from codeact.gate.policy import Policy
from codeact.runtime import sources
from codeact.runtime.blobs import Blobs, ScratchBlobs, digest_of
from codeact.runtime.manifest import Tree
from codeact.runtime.sources import PathLike
from codeact.workspace.copying import copy
from codeact.workspace.workspace import SandboxSpec

if TYPE_CHECKING:
    from codeact.agent import Agent


class BatchStopped(Exception):
    """The batch is being stopped. The job is left as it was."""


class Inputs:
    """Files as they were when they were read. They stay out of the store, unless a job hands them back."""

    def __init__(self, paths: Iterable[PathLike], image: str | None) -> None:
        self.paths, self.blobs = list(paths), ScratchBlobs()
        self.sources = sources.gather(self.paths)
        self.files: Tree = {name: copy(source, self.blobs, image) for name, source in self.sources.items()}
        self.mark = _mark(
            sorted((name, entry.chunks) for name, entry in self.files.items() if not entry.directory)
        )


@dataclass
class BatchContext:
    """`agent` is the caller's, fitted to the batch. Code jobs need none."""

    batch_store: BatchStore
    spec: SandboxSpec
    policy: Policy
    inputs: Inputs
    seed: int | None
    retry_failed: bool
    agent: "Agent | None" = None
    stopping: threading.Event = field(default_factory=threading.Event)

    @property
    def terms(self) -> str:
        """What, beside the job, a person's answer was given for."""
        return _mark([self.spec.limits.network, self.spec.image, sorted(self.spec.tools)])


class JobContext:
    """Reads the job's files, and what the batch store knows of it."""

    def __init__(self, shared: BatchContext, job: Job, position: int) -> None:
        self.shared, self.job, self.position = shared, job, position
        self.id = position if job.id is None else job.id
        self.own = Inputs(job.files, shared.spec.image)
        for name in self.own.files.keys() & shared.inputs.files.keys():
            own, common = self.own.sources[name], shared.inputs.sources[name]
            if own.place != common.place and not (own.is_directory and common.is_directory):
                raise FileError(f"The job and the batch each have a file named {name!r}. Rename one.")
        self.files = {**shared.inputs.files, **self.own.files}
        self.seed = None if shared.seed is None else int(_mark([shared.seed, str(self.id)]), 16)
        mounts: Mapping[str, Path] = shared.spec.mounts
        #: Equal for jobs that are given the same data.
        self.data_mark = _mark([sorted(job.inputs.items()), self.own.mark, shared.inputs.mark])
        shape = job.output.model_json_schema() if job.output and job.task else None
        places = sorted((name, str(path)) for name, path in mounts.items())
        self.fingerprint = _mark([job.code, job.task, shape, self.data_mark, shared.seed, places])
        stored = shared.batch_store.read(str(self.id), self.fingerprint)
        self.record, self._stored = stored or Record(), stored is not None

    def save(self, **changes: object) -> None:
        self.record, self._stored = self.record.model_copy(update=changes), True
        self.shared.batch_store.write(str(self.id), self.fingerprint, self.record)

    def check(self) -> None:
        """Raise if the batch is being stopped."""
        if self.shared.stopping.is_set():
            raise BatchStopped

    def drop(self) -> None:
        if self._stored:
            self.shared.batch_store.write(str(self.id), self.fingerprint, None)


class JobBlobs:
    """Reads a job's inputs where they are, and puts what it makes in the batch's store."""

    def __init__(self, job_context: JobContext) -> None:
        self._store = job_context.shared.batch_store.blobs
        self._places: list[Blobs] = [job_context.own.blobs, job_context.shared.inputs.blobs, self._store]

    def put(self, chunk: bytes) -> str:
        return self._store.put(chunk)

    def get(self, digest: str) -> bytes:
        for place in self._places:
            if digest in place:
                return place.get(digest)
        raise StoreError("A file of this job is gone from the store. Run the batch under another name.")

    def __contains__(self, digest: str) -> bool:
        return any(digest in place for place in self._places)

    def keep(self, digests: Iterable[str]) -> None:
        """A copy of an input never crosses the channel, and must still outlast the batch."""
        for digest in digests:
            if digest not in self._store:
                self._store.put(self.get(digest))


def _mark(value: object) -> str:
    return digest_of(json.dumps(value).encode())[:32]
