"""Puts a code job through the gate."""

from collections.abc import Callable
from typing import NamedTuple

from langchain_core.messages import HumanMessage, SystemMessage

from codeact.batch.approvals import Cards, JobKeeper
from codeact.batch.containers import Lane
from codeact.batch.job_context import Abandoned, Ticket
from codeact.batch.job_workspace import JobBench
from codeact.batch.results import Finish
from codeact.errors import FileError
from codeact.gate.cell_state import Watcher
from codeact.gate.critic import Critic, Verdict
from codeact.gate.graph import pass_through
from codeact.gate.requests import Request
from codeact.models.completions import Cancelled
from codeact.runtime.cell import Cell, CellError
from codeact.runtime.limits import spell_size
from codeact.store.states import Action
from codeact.workspace.hazards import as_data

_VALUE = "application/vnd.codeact.result"


class Ended(NamedTuple):
    """A job that is not `final` is taken up again by the next run of its batch."""

    finish: Finish
    pending: Request | None = None
    final: bool = True


class _JobWatcher(Watcher):
    def __init__(self, ticket: Ticket, on_run: Callable[[], object]) -> None:
        self._stopping, self._on_run = ticket.shared.stopping, on_run

    def running(self, code: str) -> None:
        self._on_run()

    def cancelled(self) -> bool:
        return self._stopping.is_set()

    def check(self) -> None:
        if self.cancelled():
            raise Abandoned


def run_code(ticket: Ticket, lane: Lane, cards: Cards, on_run: Callable[[], object]) -> Ended | None:
    """`None` if the job has joined a card that is yet to be filed."""
    shared, key = ticket.shared, ticket.record.key
    if problem := _too_large(ticket):
        return Ended(Finish.failure("error", problem), final=False)
    if shared.ledger.named and shared.agent and shared.agent.tools:
        ticket.save()
    bench = JobBench(ticket, lane)
    keeper = JobKeeper(ticket, bench, cards)
    keeper.watcher, keeper.critic = _JobWatcher(ticket, on_run), _critic(ticket, keeper)
    with keeper.turns:
        outcome = pass_through(keeper, Action(key=key, task_key=key, code=ticket.job.code or ""))
    inbox = keeper.inbox
    if outcome is None:
        assert inbox.filed is not None
        waiting = Finish(status="waiting", usage=inbox.usage)
        return None if inbox.drafted else Ended(waiting, inbox.filed.request, final=False)
    if (cell := outcome.cell) is None:
        refusal = CellError(name="Rejected", message=outcome.message)
        return Ended(Finish(status="rejected", error=refusal, usage=inbox.usage))
    if cell.status == "interrupted":
        keeper.watcher.check()
    paths = [change.path for change in cell.changes if change.kind != "deleted"]
    made = {p: as_data(p, bench.listing.files[p], ticket.files.get(p), bench.blobs) for p in paths}
    return Ended(_finish(cell).model_copy(update={"files": made, "usage": inbox.usage}))


def _finish(cell: Cell) -> Finish:
    values = [output["data"].get(_VALUE) for output in cell.outputs if "data" in output]
    error = cell.error
    if error and cell.status != "error":
        # The sandbox goes on to speak of kernels and later cells, and a job has neither.
        cause = error.message.partition(". ")[0].removesuffix(".")
        message = cause.replace("The cell", "The job").replace("The kernel", "The job")
        error = error.model_copy(update={"message": f"{message}."})
    return Finish(
        status=cell.status,
        value=values[-1] if cell.status == "ok" and values and values[-1] else "null",
        stdout=cell.stdout,
        stderr=cell.stderr,
        error=error,
        seconds=cell.seconds,
    )


def _too_large(ticket: Ticket) -> FileError | None:
    size, room = (
        sum(entry.size for entry in ticket.files.values()),
        ticket.shared.equipment.limits.workspace_bytes,
    )
    if size <= room:
        return None
    return FileError(
        f"No room for the job's files ({spell_size(size)}): the workspace holds {spell_size(room)}. "
        "Raise the disk limit, or give them in `mounts`."
    )


def _critic(ticket: Ticket, keeper: JobKeeper) -> Critic | None:
    agent = ticket.shared.agent
    if not agent or not (model := agent.crew.critic):
        return None

    def criticise(instructions: str, case: str) -> Verdict | None:
        messages = [SystemMessage(instructions), HumanMessage(case)]
        try:
            verdict, usage = model.ask_for(Verdict, messages, tries=2, cancelled=keeper.watcher.cancelled)
        except Cancelled:
            raise Abandoned from None
        keeper.inbox.usage += usage
        return verdict

    return criticise
