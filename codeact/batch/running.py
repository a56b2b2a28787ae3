"""`run_batch` and `iter_batch`: turns their keywords into a running batch, and shows its progress."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from time import monotonic
from typing import Any, TypedDict, Unpack

from pydantic import ConfigDict, Field, InstanceOf, StrictInt
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from codeact.agent import Agent, models_of, store_of, tools_of, variant
from codeact.batch.approvals import SharedRequests
from codeact.batch.conditions import BatchConditions, ScannedBackend
from codeact.batch.containers import Isolation, WorkerContainers
from codeact.batch.dispatch import Dispatcher, JobRunner, NumberedResult, numbered
from codeact.batch.job_context import BatchContext, Inputs
from codeact.batch.jobs import Job
from codeact.batch.results import JobResult
from codeact.batch.store import BatchStore
from codeact.errors import UsageError
from codeact.gate.policy import Policy
from codeact.gate.tool_journal import ASK_USER, check_ask_tools
from codeact.language import translate
from codeact.messages import Message, joined
from codeact.modes.tasks.config import default_config
from codeact.runtime import sources
from codeact.runtime.backends.base import Backend
from codeact.runtime.backends.dask.cluster import Cluster
from codeact.runtime.backends.docker.containers import LocalDocker
from codeact.runtime.backends.limits import Limits
from codeact.runtime.sources import PathLike, Paths
from codeact.settings import Settings
from codeact.store.store import Store
from codeact.values import Options
from codeact.workspace.workspace import SandboxSpec


class Keywords(TypedDict, total=False):
    """The types of `run_batch`'s keywords."""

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
    """Run many jobs, and return their results in the jobs' order. A job that fails is a result, not an exception.

    - `agent`: runs the task jobs. Code jobs use its tools, critic, policy and limits.
    - `workers`: how many jobs run at once; by default, as many as Docker's cores and memory allow.
    - `isolation`: "container" gives each job a new container. "process" is far faster, for jobs that trust each other.
    - `name`: stores results as they finish, so that the same call later runs only what is left.
    - `retry_failed`: also reruns the stored jobs that failed.
    - `cluster`: the address of a Dask scheduler, or a client.
    - `seed`: seeds each job's random numbers, together with the job's id.
    - `model_concurrency`: how many calls the model gets at once; 1 for Ollama.
    - `files`, `mounts`: given to every job.
    - `limits`, `policy`, `image`, `home`: as for `Agent`.
    - `progress`: whether to show a bar on stderr.
    """
    listed = list(_checked(jobs))
    # Check every job first, so that an invalid job at the end is not found only after the others have run.
    deque(numbered(listed), maxlen=0)
    with closing(_start(listed, keywords)) as results:
        return [result for _, result in sorted(results, key=lambda pair: pair[0])]


def iter_batch(jobs: Iterable[Job], **keywords: Unpack[Keywords]) -> Generator[JobResult, None, None]:
    """Like `run_batch`, but yields results as they finish. Jobs are read only as workers become free."""
    numbered_results = _start(_checked(jobs), keywords)

    def results() -> Generator[JobResult, None, None]:
        with closing(numbered_results):
            yield from (result for _, result in numbered_results)

    return results()


def forget_batch(name: str | None = None, *, home: PathLike | None = None) -> None:
    """Delete a batch's results, files, requests and sessions. Without a name, this deletes all unnamed batches."""
    BatchStore(Store(Settings(home=home).home), name).delete()


def _start(jobs: Iterable[Job], keywords: Keywords) -> Generator[NumberedResult, None, None]:
    batch = Batch(**keywords)
    return batch.run(batch.prepare(), jobs)


def _checked(jobs: Iterable[Job]) -> Iterable[Job]:
    if isinstance(jobs, Job | str | Mapping) or not isinstance(jobs, Iterable):
        raise UsageError(
            Message("A batch takes a list or a generator of Job, not a {type}.", type=type(jobs).__name__)
        )
    return jobs


class Batch(Options):
    """The keywords of `run_batch`. A value of `None` is taken from the agent, or else from the settings."""

    model_config = ConfigDict(protected_namespaces=())

    agent: InstanceOf[Agent] | None = None
    workers: StrictInt | None = Field(None, ge=1)
    isolation: Isolation = "container"
    name: str | None = None
    cluster: Any = None
    limits: Limits | None = None
    policy: Policy | None = None
    progress: bool = True
    seed: StrictInt | None = None
    retry_failed: bool = False
    model_concurrency: StrictInt | None = Field(None, ge=1)
    image: str | None = None
    home: Any = None
    files: Any = ()
    mounts: Any = None

    def prepare(self) -> BatchContext:
        """Validate the options before any job runs, and return what the jobs share."""
        agent, settings = self.agent, Settings(home=self.home)
        if not agent and (settings.tools or settings.mcp_servers):
            # Only an agent can load the tools that the settings name.
            agent = Agent(home=self.home)
        usual: Mapping[str, Any] = dict(agent.setup if agent else default_config(settings))
        policy, tools = self.policy or usual["policy"], tools_of(agent) if agent else {}
        # A tool that the agent guards stays guarded, whatever policy the batch has.
        guarded = tuple(dict.fromkeys((*usual["policy"].ask_tools, *policy.ask_tools)))
        check_ask_tools(guarded, tools)
        spec = SandboxSpec(
            limits=self.limits or usual["limits"],
            image=self.image or usual.get("image"),
            tools={**tools, ASK_USER.name: ASK_USER} if agent else {},
            mounts=sources.check_mounts(self.mounts),
        )
        listed = isinstance(self.files, Iterable) and not isinstance(self.files, str)
        inputs = Inputs(self.files if listed else [self.files] if self.files else (), spec.image)
        batch_store = BatchStore(
            store_of(agent) if agent and not self.home else Store(settings.home), self.name
        )
        policy = policy.model_copy(update={"ask_tools": guarded})
        return BatchContext(batch_store, spec, policy, inputs, self.seed, self.retry_failed)

    def run(self, shared: BatchContext, jobs: Iterable[Job]) -> Generator[NumberedResult, None, None]:
        """Run the jobs, and yield each one's position and result."""
        with ExitStack() as stack:
            if lock := shared.batch_store.open():
                stack.callback(lock.release)
            backend = ScannedBackend(
                LocalDocker()
                if self.cluster is None
                else stack.enter_context(closing(Cluster(self.cluster))),
                shared.spec.mounts,
                shared.batch_store.store.home,
            )
            workers = self.workers or backend.capacity(shared.spec.limits)
            agent = _AgentFactory(self, shared, backend, workers)
            shared.agent = agent() if self.agent else None
            conditions = BatchConditions(shared.batch_store, shared.spec, shared.policy, backend, agent)
            requests = SharedRequests(shared.batch_store)
            new_containers = partial(WorkerContainers, backend, shared.spec, self.isolation)
            dispatcher = Dispatcher(
                shared, JobRunner(shared, conditions, requests, agent), requests, workers, new_containers
            )
            total = len(jobs) if isinstance(jobs, Sized) else None
            count = (
                stack.enter_context(progress_bar(self.name or translate(Message("jobs")), total))
                if self.progress
                else None
            )
            for position, result in stack.enter_context(closing(dispatcher.run(jobs))):
                if count:
                    count(result)
                yield position, result


class _AgentFactory:
    """Returns the batch's own copy of the agent. If no agent was given, the first task creates a default one."""

    def __init__(self, batch: Batch, shared: BatchContext, backend: Backend, workers: int) -> None:
        self._batch, self._shared, self._backend, self._workers = batch, shared, backend, workers
        self._agent: Agent | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Agent:
        with self._lock:
            self._agent = self._agent or self._configure()
            return self._agent

    def _configure(self) -> Agent:
        store, spec = self._shared.batch_store.store, self._shared.spec
        given = self._batch.agent or Agent(home=store.home)
        # A pool's containers are on this machine, so a cluster's tasks do not use them.
        pool = given.pool if self._batch.cluster is None else None
        agent = variant(
            given,
            store,
            pool,
            self._backend,
            limits=spec.limits,
            image=spec.image,
            policy=self._shared.policy,
        )
        roles = models_of(agent)
        models = [model for model in (roles.model, roles.critic, roles.planner, roles.second_model) if model]
        usual = 1 if any(model.is_ollama for model in models) else self._workers
        slots = threading.Semaphore(self._batch.model_concurrency or usual)
        for model in models:
            model.slots = slots
        return agent


@contextmanager
def progress_bar(name: str, total: int | None) -> Iterator[Callable[[JobResult], None]]:
    """A progress bar. Yields the function that counts a result. Without a terminal, only the final state is printed."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TextColumn("{task.fields[tally]}"),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task, began = bar.add_task(name[:30], total=total, tally=""), monotonic()
    counts: Counter[str] = Counter()

    def count(result: JobResult) -> None:
        counts[result.status if result.status in ("ok", "waiting") else "failed"] += 1
        rate = counts.total() / (monotonic() - began)
        waiting = Message("{count} waiting", count=counts["waiting"]) if counts["waiting"] else ""
        speed = Message("{rate:.2f} jobs/s, {failed} failed", rate=rate, failed=counts["failed"])
        bar.update(task, advance=1, tally=translate(joined([speed, waiting], ", ")))

    with bar:
        yield count
