"""Running a batch."""

from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from typing import Any, TypedDict, Unpack

from codeact.agent import Agent
from codeact.batch.containers import Isolation
from codeact.batch.dispatch import Placed, numbered
from codeact.batch.jobs_part import Job
from codeact.batch.results import JobResult
from codeact.batch.setting_up import Batch
from codeact.batch.store import Ledger
from codeact.errors import UsageError
from codeact.gate.policy import Policy
from codeact.runtime.limits import Limits
from codeact.runtime.sources import PathLike, Paths
from codeact.settings import Settings
from codeact.store.store import Store


class Keywords(TypedDict, total=False):
    agent: Agent | None
    workers: int | None
    isolation: Isolation
    name: str | None
    cluster: Any
    limits: Limits | None
    policy: Policy | None
    progress: bool
    seed: int | None
    retry_failed: bool
    model_concurrency: int | None
    image: str | None
    home: PathLike | None
    files: Paths
    mounts: Mapping[str, PathLike] | None


def run_batch(jobs: Iterable[Job], **keywords: Unpack[Keywords]) -> list[JobResult]:
    """The results, in the jobs' order. A job that fails is a result, not an exception.

    - `agent`: does the tasks, and lends code jobs its tools, critic, policy and limits.
    - `workers`: how many jobs run at once; by default, what fits Docker's cores and memory.
    - `isolation`: "container" gives each job an unused one. "process" is far faster, for jobs that trust each other.
    - `name`: stores results as they finish, so that the same call later runs only what is left.
    - `retry_failed`: also runs the stored jobs that did not end well.
    - `cluster`: the address of a Dask scheduler, or a client.
    - `seed`: each job's random streams then follow from it and the job's id.
    - `model_concurrency`: how many calls the model gets at once; 1 for Ollama.
    - `files`, `mounts`: given to every job.
    - `limits`, `policy`, `image`, `home`: as for `Agent`.
    - `progress`: whether to show a bar on stderr.
    """
    listed = list(_checked(jobs))
    # A wrong job at the end of a list should not be found only after the others have run.
    deque(numbered(listed), maxlen=0)
    with closing(_start(listed, keywords)) as results:
        return [result for _, result in sorted(results, key=lambda placed: placed[0])]


def iter_batch(jobs: Iterable[Job], **keywords: Unpack[Keywords]) -> Generator[JobResult, None, None]:
    """`run_batch`, yielding results as they finish. Jobs are taken only as workers come free for them."""
    placed = _start(_checked(jobs), keywords)

    def results() -> Generator[JobResult, None, None]:
        with closing(placed):
            yield from (result for _, result in placed)

    return results()


def forget_batch(name: str | None = None, *, home: PathLike | None = None) -> None:
    """Delete a batch's results, files, requests and sessions. With no name, those of all unnamed batches."""
    Ledger(Store(Settings(home=home).home), name).delete()


def _start(jobs: Iterable[Job], keywords: Keywords) -> Generator[Placed, None, None]:
    batch = Batch(**keywords)
    return batch.run(batch.prepare(), jobs)


def _checked(jobs: Iterable[Job]) -> Iterable[Job]:
    if isinstance(jobs, Job | str | Mapping) or not isinstance(jobs, Iterable):
        raise UsageError(f"A batch takes a list or a generator of Job, not a {type(jobs).__name__}.")
    return jobs
