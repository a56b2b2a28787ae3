"""Turns a batch's keywords into the things that run it."""

import threading
from collections.abc import Generator, Iterable, Mapping, Sized
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from pydantic import ConfigDict, Field, InstanceOf, StrictInt

from codeact.agent import Agent, defaults
from codeact.backends.base import Site, ThisMachine
from codeact.batch.approvals import Cards
from codeact.batch.attempts import Attempts
from codeact.batch.containers import Isolation, Lane
from codeact.batch.dispatch import Dispatcher, Placed
from codeact.batch.job_context import Inputs, Shared
from codeact.batch.jobs_part import Job
from codeact.batch.progress import progress_bar
from codeact.batch.store import Ledger
from codeact.gate.policy import Policy
from codeact.gate.tool_journal import ASK_USER, check_ask_tools
from codeact.runtime import sources
from codeact.runtime.limits import Limits
from codeact.runtime.pool import Pool
from codeact.settings import Settings
from codeact.store.store import Store
from codeact.values import Options
from codeact.workspace.workspace import Equipment


class Batch(Options):
    """The keywords of `run_batch`. What is `None` comes from the agent, and failing that from the settings."""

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

    def prepare(self) -> Shared:
        """Check all that can be checked before a job runs."""
        agent, settings = self.agent, Settings(home=self.home)
        usual: Mapping[str, Any] = dict(agent.setup) if agent else defaults(settings)
        policy, tools = self.policy or usual["policy"], agent.tools if agent else {}
        # A tool that the agent guards stays guarded, whatever policy the batch has.
        guarded = tuple(dict.fromkeys((*usual["policy"].ask_tools, *policy.ask_tools)))
        check_ask_tools(guarded, tools)
        equipment = Equipment(
            limits=self.limits or usual["limits"],
            image=self.image or usual.get("image"),
            tools={**tools, ASK_USER.name: ASK_USER} if agent else {},
            mounts=sources.check_mounts(self.mounts),
        )
        listed = isinstance(self.files, Iterable) and not isinstance(self.files, str)
        inputs = Inputs(self.files if listed else [self.files] if self.files else (), equipment.image)
        ledger = Ledger(agent.store if agent and not self.home else Store(settings.home), self.name)
        policy = policy.model_copy(update={"ask_tools": guarded})
        return Shared(ledger, equipment, policy, inputs, self.seed, self.retry_failed)

    def run(self, shared: Shared, jobs: Iterable[Job]) -> Generator[Placed, None, None]:
        with ExitStack() as stack:
            if claim := shared.ledger.open():
                stack.callback(claim.release)
            site, pool = self._site()
            stack.enter_context(closing(site))
            workers = self.workers or site.capacity(shared.equipment.limits)
            agent = _Fitter(self, shared, pool, workers)
            shared.agent = agent() if self.agent else None
            cards = Cards(shared.ledger)
            new_lane = partial(Lane, site, shared.equipment, self.isolation)
            dispatcher = Dispatcher(shared, Attempts(shared, cards, agent), cards, workers, new_lane)
            total = len(jobs) if isinstance(jobs, Sized) else None
            count = stack.enter_context(progress_bar(self.name or "jobs", total)) if self.progress else None
            for placed in stack.enter_context(closing(dispatcher.run(jobs))):
                if count:
                    count(placed[1])
                yield placed

    def _site(self) -> tuple[Site, Pool | None]:
        """Where code jobs run, and where the sessions of tasks get their sandboxes."""
        if self.cluster is None:
            return ThisMachine(), self.agent.pool if self.agent else None
        from codeact.backends.dask.cluster import Cluster, ClusterPool

        cluster = Cluster(self.cluster)
        return cluster, ClusterPool(cluster)


class _Fitter:
    """Gives the batch's own copy of the agent. With none given, the first task makes the default one."""

    def __init__(self, batch: Batch, shared: Shared, pool: Pool | None, workers: int) -> None:
        self._batch, self._shared, self._pool, self._workers = batch, shared, pool, workers
        self._agent: Agent | None = None
        self._lock = threading.Lock()

    def __call__(self) -> Agent:
        with self._lock:
            self._agent = self._agent or self._fit()
            return self._agent

    def _fit(self) -> Agent:
        store, kit = self._shared.ledger.store, self._shared.equipment
        given = self._batch.agent or Agent(home=store.home)
        agent = given.variant(
            store, self._pool, limits=kit.limits, image=kit.image, policy=self._shared.policy
        )
        models = [model for model in (agent.crew.model, agent.crew.critic, agent.crew.planner) if model]
        usual = 1 if any(model.is_ollama for model in models) else self._workers
        slots = threading.Semaphore(self._batch.model_concurrency or usual)
        for model in models:
            model.slots = slots
        return agent
