"""Makes attempts at a task until two agree.

Each runs in a fork that is then deleted. The session repeats the winner's replies through its own gate, so only the
winner writes files, calls host tools or asks a person.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NoReturn

from pydantic import BaseModel

from codeact.analyst.answers.agreement import Computed, computed
from codeact.analyst.answers.attempt_gate import AttemptGate, NeedsSession
from codeact.analyst.answers.recording import Recording
from codeact.errors import CodeActError, ModelError, SandboxError
from codeact.gate.tool_journal import ASK_USER
from codeact.messages import Message
from codeact.models.model import ServerWait
from codeact.models.usage import Spent
from codeact.modes.background import open_task
from codeact.modes.context import TaskContext
from codeact.modes.prompts.conversation import Conversation
from codeact.modes.tasks.events import DraftEvent, Event, ReasoningEvent, ReplyEvent, StatusEvent, TokenEvent
from codeact.modes.tasks.results import Alternative, Confidence, TaskOutcome
from codeact.runtime.cell import Cell
from codeact.session.driver import drive
from codeact.store.store import Store
from codeact.values import Value
from codeact.workspace.workspace import Workspace

_INSPECT_SECONDS = 30
# After these, nothing is left with which to make another attempt.
_SPENT = ("interrupted", "seconds", "tokens")


class _Choice(Value):
    """The winner's replies, and how the other attempts compare with it."""

    recording: Recording = Recording()
    confidence: Confidence = "unchecked"
    alternatives: list[Alternative] = []


@dataclass
class _Attempt:
    """`ending` is `None` if it came to a host tool or a question, which only the session itself may go on from."""

    ending: TaskOutcome | None
    recording: Recording
    cells: list[Cell]
    value: Computed

    @property
    def answer(self) -> str | None:
        return self.ending.answer if self.ending and self.ending.status == "done" else None


class Attempts:
    """Runs one task with several attempts. Once `keep_first` is set, the first answer stands unchecked."""

    def __init__(
        self, context: TaskContext, store: Store, output: type[BaseModel] | None, keep_first: threading.Event
    ) -> None:
        self._context, self._store, self._output, self._keep_first = context, store, output, keep_first

    def run(self) -> TaskOutcome:
        """Choose the winner, unless that is stored, and take the session through its steps."""
        context, key = self._context, self._context.key("attempts")
        choice = context.log.get(key, _Choice) or self._choose()
        if isinstance(choice, TaskOutcome):
            return choice
        context.log.append(key, "attempts", choice)
        context.winner = choice.recording
        ending = drive(context, self._store, self._output)
        if ending.status != "done" or choice.confidence == "unchecked":
            return ending
        if not choice.recording.fits(context.outcomes()):
            context.note(
                "unchecked",
                Message("The answer is unchecked: its code did not end as it had in the attempts."),
            )
            return ending
        return ending.model_copy(
            update={"confidence": choice.confidence, "alternatives": choice.alternatives}
        )

    def _choose(self) -> _Choice | TaskOutcome:
        """The choice among the attempts, or the task's outcome if it was stopped with nothing to choose."""
        context = self._context
        if context.setup.limits.network or context.setup.approve_plan:
            why = (
                Message("its cells can reach the network")
                if context.setup.limits.network
                else Message("its plan needs approval")
            )
            context.note("unchecked", Message("This task gets one attempt, because {why}.", why=why))
            return _Choice()
        open_task(context)
        first = self._attempt(1)
        if first.ending and first.ending.stop_reason in _SPENT:
            return first.ending
        made = [first]
        if first.ending and (first.answer is None or first.value or first.ending.figures):
            if first.answer:
                context.emit(DraftEvent(answer=first.answer, ungrounded=first.ending.ungrounded))
            self._check(made)
        if context.interrupted():
            return TaskOutcome(status="stopped", stop_reason="interrupted", answer=first.answer)
        context.meter.restart_clock()
        return _compare(made)

    def _check(self, made: list[_Attempt]) -> None:
        """Add attempts, until two agree or no more may be made."""
        context = self._context
        while len(made) < context.task.attempts and not _agreeing(made) and not self._keep_first.is_set():
            context.emit(StatusEvent(text=Message("Making another attempt")))
            try:
                made.append(latest := self._attempt(len(made) + 1))
            except (ModelError, SandboxError) as error:
                context.note("check failed", Message("The answer could not be checked. {error}", error=error))
                return
            if latest.ending and latest.ending.stop_reason in _SPENT:
                return

    def _attempt(self, number: int) -> _Attempt:
        session, called_tool = self._context, threading.Event()

        def interrupted() -> bool:
            return session.interrupted() or called_tool.is_set() or (number > 1 and self._keep_first.is_set())

        def emit(event: Event) -> None:
            if number == 1 and isinstance(event, TokenEvent | ReasoningEvent | ReplyEvent):
                session.emit(TokenEvent(text="\n\n") if isinstance(event, ReplyEvent) else event)
            elif isinstance(event, StatusEvent) and isinstance(event.text, ServerWait):
                session.emit(event)

        with self._fork(called_tool.set) as workspace:
            so_far = session.meter.spent
            context = replace(
                session,
                task=session.task.model_copy(
                    update={"spent": Spent(seconds=so_far.seconds, usage=so_far.usage)}
                ),
                models=session.models.for_attempt(number),
                workspace=workspace,
                gate=AttemptGate(workspace, workspace.log, session.gate.policy),
                conversation=Conversation(workspace.log, recap=session.tables.recap),
                emit=emit,
                interrupted=interrupted,
            )
            # The critic reviews the winner's cells, when they come to the session's own gate.
            context.critic = None
            try:
                ending = drive(context, self._store, self._output)
            except NeedsSession:
                ending = None
            finally:
                session.meter.take_over(context.meter)
                session.save()
            attempt = _Attempt(
                None if called_tool.is_set() else ending, context.recording, context.cells(), Computed()
            )
            if attempt.answer is not None:
                cut_table = str(workspace.sandbox().inspect("last cut table", _INSPECT_SECONDS) or "")
                headings = context.tables.headings()
                attempt.value = computed(
                    attempt.cells, attempt.answer, context.task.text, headings, cut_table
                )
            return attempt

    @contextmanager
    def _fork(self, on_tool_call: Callable[[], None]) -> Iterator[Workspace]:
        """A workspace at the session's state, with no folder. Its host tools only report that they were called."""

        def stand_in(*arguments: object, **options: object) -> NoReturn:
            on_tool_call()
            raise CodeActError("An attempt calls no host tool.")

        original = self._context.workspace
        tools = {
            n: t if t is ASK_USER else replace(t, function=stand_in) for n, t in original.spec.tools.items()
        }
        spec = replace(original.spec, tools=tools, mounts=original.mounts)
        with self._store.temporary_fork(original.log.session) as log:
            workspace = Workspace(log, self._store.blobs(log.session), spec)
            try:
                # It starts while the model writes.
                workspace.warm_up()
                yield workspace
            finally:
                workspace.close()


def _agreeing(made: list[_Attempt]) -> _Attempt | None:
    """The earliest attempt that the latest agrees with."""
    return next((attempt for attempt in made[:-1] if attempt.value.agrees_with(made[-1].value)), None)


def _compare(made: list[_Attempt]) -> _Choice:
    """Of two that agree, the earlier wins, unless only the later has a source for every figure.

    Without agreement, the first that computed its answer wins, or else the first that has one.
    """
    answered = [attempt for attempt in made if attempt.answer is not None]
    agreed = _agreeing(made)
    if agreed:
        winner = min(agreed, made[-1], key=lambda attempt: bool(attempt.ending and attempt.ending.ungrounded))
    else:
        winner = min(answered or made[:1], key=lambda attempt: not attempt.value)
    rivals = [a for a in answered if a is not winner and not a.value.agrees_with(winner.value)]
    return _Choice(
        recording=winner.recording,
        confidence="confirmed" if agreed else "disputed" if rivals and winner.value else "unchecked",
        alternatives=[Alternative(answer=rival.answer or "", cells=rival.cells) for rival in rivals],
    )
