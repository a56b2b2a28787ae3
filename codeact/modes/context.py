"""The context through which a mode's graph calls models, runs cells and emits events.

Every step has a key. A step whose key is already in the log returns its stored result, so a graph that is
replayed after a crash or a wait repeats nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, RootModel

from codeact.analyst.answers.recording import Recording
from codeact.analyst.tables.loading import Tables
from codeact.gate.inbox import Inbox
from codeact.gate.interrupts import until_answered
from codeact.gate.protocols import CellGate
from codeact.gate.requests import Decision
from codeact.gate.session_records import SessionRecords
from codeact.gate.tool_journal import ASK_USER
from codeact.messages import Message
from codeact.models.model import Completion, Model, PromptTooLong, estimate_tokens
from codeact.models.usage import Meter, Stop, Usage
from codeact.modes.prompts import templates
from codeact.modes.prompts.conversation import Conversation, PromptMessage
from codeact.modes.prompts.templates import observe
from codeact.modes.tasks.config import SessionConfig
from codeact.modes.tasks.events import (
    CellEvent,
    CodeEvent,
    Event,
    NoteEvent,
    OutputEvent,
    ReasoningEvent,
    ReplyEvent,
    StatusEvent,
    TokenEvent,
)
from codeact.modes.tasks.model_set import ModelSet
from codeact.modes.tasks.results import Task
from codeact.runtime.cell import Cell, Output
from codeact.runtime.host_tools import Tool
from codeact.store.states import Action, Outcome, State
from codeact.workspace.workspace import Workspace

T = TypeVar("T", bound=BaseModel)

_MAX_REVISIONS = 2
_RECENT_CELLS = 4
_PROFILE_TOKENS = 600
# What share of the window is left after each refusal of the prompt as too long.
_SHRINKING = (1, 0.6, 0.35)


class _Read(RootModel[str | None]):
    """A structured reply as JSON, or `None` if it was unreadable."""


class _Judged(RootModel[bool]):
    """The stored result of `TaskContext.once`."""


@dataclass
class TaskContext:
    """Everything that a mode needs to work on one task."""

    task: Task
    setup: SessionConfig
    models: ModelSet
    workspace: Workspace
    gate: CellGate
    conversation: Conversation
    emit: Callable[[Event], None]
    interrupted: Callable[[], bool]

    def __post_init__(self) -> None:
        self.log, self.tables = self.workspace.log, Tables(self.workspace)
        self.meter = Meter(self.setup.budget, self.task.spent)
        self.critic = (
            None if self.task.replay else self.models.cell_critic(self.meter, self.cancelled, self.status)
        )
        #: What happens in this context, and what happened in the attempt that it is to repeat.
        self.recording, self.winner = Recording(), Recording()

    def key(self, name: str) -> str:
        """The log key of this task's step `name`."""
        return f"{self.task.key}/{name}"

    def once(self, name: str, judge: Callable[[], bool]) -> bool:
        """Call `judge` once and store its result. In a replay the log has grown, so it could answer
        differently.
        """
        if (made := self.log.get(self.key(name), _Judged)) is None:
            self.log.append(self.key(name), "judgement", made := _Judged(judge()))
        return made.root

    # Asking models

    def call_model(
        self,
        name: str,
        system: str,
        read: Callable[[Completion], PromptMessage],
        conversation: Conversation | None = None,
        tools: Sequence[dict[str, Any]] = (),
        model: Model | None = None,
        enough: Callable[[str], bool] | None = None,
        schema: type[BaseModel] | None = None,
    ) -> PromptMessage:
        """Get the model's next message in a conversation.

        `read` parses the reply into that message, `enough` may end the reply early, and `schema` constrains it.
        """
        conversation, model = conversation or self.conversation, model or self.models.model
        if earlier := conversation.get(self.key(name)):
            return earlier
        self.check()
        if self._repeats_winner(name):
            message, usage = self.winner.replies[self.key(name)], Usage()
            reasoning = self.winner.reasoning.get(self.key(name), "")
        else:
            completion = self._complete(system, conversation, tools, model, enough, schema)
            message, usage, reasoning = read(completion), completion.usage, completion.reasoning.strip()
            kept = {"cut_by", *(("reasoning", "signed_reasoning") if message.tool_calls else ())}
            message = message.model_copy(update=completion.model_dump(include=kept))
        self.meter.charge(usage, steps=1)
        self.recording.replies[self.key(name)], self.recording.reasoning[self.key(name)] = message, reasoning
        with self.log.database.transaction():
            conversation.add(self.key(name), message)
            self.save()
        self.record(f"{name}/shown", ReplyEvent(text=message.text, reasoning=reasoning))
        if message.cut_by and message.kind == "answer":
            self.note(
                f"{name}/cut",
                Message(
                    "The model's reply was cut short ({cut_by}), so it may be incomplete.",
                    cut_by=message.cut_by,
                ),
            )
        return message

    def _complete(
        self,
        system: str,
        conversation: Conversation,
        tools: Sequence[dict[str, Any]],
        model: Model,
        enough: Callable[[str], bool] | None,
        schema: type[BaseModel] | None,
    ) -> Completion:
        self.meter.check_step()
        room = model.window - model.reply_tokens - (estimate_tokens(str(tools)) if tools else 0)
        for share in _SHRINKING:
            prompt = conversation.prompt(system, int(room * share), native_tools=bool(tools))
            try:
                completion = model.ask(
                    prompt,
                    tools=tools,
                    schema=schema,
                    on_token=self._token,
                    on_reasoning=lambda text: self.emit(ReasoningEvent(text=text)),
                    on_status=self.status,
                    enough=enough,
                    cancelled=self.cancelled,
                    on_queue=self.meter.exclude_wait,
                )
                break
            except PromptTooLong:
                if share == _SHRINKING[-1]:
                    raise
                # The server may refuse a prompt that was well inside the room.
                room = min(room, int(sum(estimate_tokens(message.text) for message in prompt) / share))
        return completion

    def _repeats_winner(self, name: str) -> bool:
        """Whether the winning attempt's reply stands for this step."""
        recorded = self.key(name) in self.winner.replies or self.key(name) in self.winner.structured_replies
        return recorded and self.winner.fits(self.outcomes())

    def ask_for(
        self, name: str, schema: type[T], messages: Sequence[BaseMessage], model: Model | None = None
    ) -> T | None:
        """Get one structured reply, outside any conversation. `None` if it could not be parsed."""
        if not (read := self.log.get(self.key(name), _Read)):
            self.check()
            if self._repeats_winner(name):
                recorded = self.winner.structured_replies[self.key(name)]
                value, usage = schema.model_validate_json(recorded) if recorded else None, Usage()
            else:
                self.meter.check_step()
                value, usage = (model or self.models.model).ask_for(
                    schema,
                    messages,
                    cancelled=self.cancelled,
                    on_queue=self.meter.exclude_wait,
                    on_status=self.status,
                )
            self.meter.charge(usage, steps=1)
            read = _Read(value.model_dump_json(by_alias=True) if value is not None else None)
            self.recording.structured_replies[self.key(name)] = read.root
            with self.log.database.transaction():
                self.log.append(self.key(name), "reply", read)
                self.save()
            return value
        return schema.model_validate_json(read.root) if read.root else None

    # Running code

    def execute(
        self, name: str, code: str, protects: Sequence[str] = (), revisable: bool = True, **terms: Any
    ) -> Outcome:
        """Put a cell through the gate. If it needs a person, this interrupts the graph. `terms` are an `Action`'s."""
        key, log = self.key(name), self.log
        replayed = log.get(key, Outcome) is not None
        if not replayed:
            self.check()
            # A request holds for the state that it was made in.
            if not Inbox(log.database).open_in(log.session):
                self.tables.load_used(code)
        action = Action(
            key=key,
            code=code,
            task_key=self.task.key,
            task=self.task.text if self.task.mode else "",
            protects=tuple(protects),
            revisable=revisable and self._may_revise(),
            sends_back_losses=revisable and not any(o.warned_of_losses for o in self.outcomes()),
            **terms,
        )
        outcome = until_answered(lambda: self.gate.submit(action, self))
        self.recording.add(outcome)
        notes = [*outcome.notes, *self.workspace.take_notes()]
        if not replayed:
            if outcome.cell:
                self.emit(CellEvent(cell=outcome.cell))
                self.tables.keep_shown(key, outcome.cell)
            # A replay says in its own words why it took a cell back.
            told = outcome.message and not (action.refuses and outcome.status == "sent_back")
            for number, note in enumerate([outcome.message, *notes] if told else notes):
                self.note(f"{name}/note {number}", note)
        return outcome.model_copy(update={"notes": notes})

    def decision_on_plan(self, name: str, steps: list[str]) -> Decision:
        """A person's decision on a plan. Until there is one, this interrupts the graph."""
        records, key = SessionRecords(self.log), self.key(name)
        return until_answered(lambda: records.submit_plan(key, self.task.text, steps, self.gate.policy))

    def report(
        self,
        name: str,
        outcome: Outcome,
        conversation: Conversation | None = None,
        call_id: str | None = None,
        more: str = "",
        tokens: int | None = None,
    ) -> str:
        """Tell the model the outcome of the action `name`. Raises `Stop` if the task keeps repeating itself."""
        model, cell = self.models.model, outcome.cell
        hint = self.tables.rereading_warning(cell) if cell else ""
        text = "\n".join(filter(None, (observe(outcome, tokens or model.window // 8), hint, more)))
        images = cell.images[-2:] if cell and cell.images and not call_id and model.supports_images else []
        told = f"{text}\n{self._repetition(outcome)}".rstrip("\n")
        message = PromptMessage(role="observation", text=told, call_id=call_id, images=tuple(images))
        (conversation or self.conversation).add(self.key(f"{name}/observation"), message)
        # Each step of a plan has a conversation of its own, and may well look up what another did.
        self.meter.observe(
            name, f"{(conversation or self.conversation).thread}\0{outcome.code.strip()}", text
        )
        return text

    def cells(self) -> list[Cell]:
        """The cells committed since the task began."""
        return [outcome.cell for outcome in self.outcomes() if outcome.cell]

    def outcomes(self) -> list[Outcome]:
        """What came of each cell that was submitted since the task began."""
        return list(self.log.entries("outcome", Outcome, self.task.key))

    # The task

    @cached_property
    def opening(self) -> str:
        """The task's first message: a profile of any new files, and then the task. This loads the tables."""
        task = self.task
        if task.briefing is None:
            tokens = self.profile_tokens
            task.briefing, changes = self.tables.update(tokens)
            if (
                not task.briefing
                and self.log.load(task.began_at, State).tables != self.workspace.state.tables
            ):
                # The process ended after the tables were loaded, and before the model was told.
                task.briefing = self.tables.catalogue().text
            hints = [self.tables.hints(task.text)]
            for tool in self.own_tools:
                text, notes = tool.briefing(task.text, lambda text: estimate_tokens(text) <= tokens)
                hints, changes = [*hints, text], changes + notes
            task.hints = "\n".join(filter(None, hints))
            for number, change in enumerate(changes):
                self.note(f"loading {number}", change)
            self.save()
        shape = f"Give the final answer as JSON: {task.output_shape}" if task.output_shape else ""
        return "\n\n".join(filter(None, (task.briefing, task.hints, task.text, shape)))

    def reload_changed_tables(self) -> None:
        """For a task that has no `opening`: load again the tables whose files the user has changed."""
        # A request holds for the state that it was made in.
        if self.outcomes() or Inbox(self.log.database).open_in(self.log.session):
            return
        if self.tables.any_changed_by_user():
            text, notes = self.tables.update(self.profile_tokens)
            self.conversation.say(self.key("reloaded"), text)
            for number, note in enumerate(notes):
                self.note(f"loading {number}", note)

    @property
    def profile_tokens(self) -> int:
        """The room for describing the inputs. A replay or the caller's code has no model to ask for its window."""
        return min(_PROFILE_TOKENS, self.models.model.window // 8) if self.task.mode else _PROFILE_TOKENS

    @property
    def own_tools(self) -> list[Tool]:
        """The caller's tools."""
        return [tool for tool in self.workspace.spec.tools.values() if tool is not ASK_USER]

    def subconversation(self, thread: str) -> Conversation:
        """A separate conversation, for a sub-agent."""
        return Conversation(self.log, self.key(thread), self.tables.recap)

    def record(self, name: str, event: Event) -> None:
        """Emit an event that belongs in the history, once."""
        if self.log.append(self.key(name), "event", event):
            self.emit(event)

    def note(self, name: str, text: str) -> None:
        """Add a note for the user to the task's result and events."""
        self.record(name, NoteEvent(text=text))

    def save(self) -> None:
        self.task.spent = self.meter.spent
        self.log.set_slot("task", self.task)

    # The gate's CellContext

    def running(self, code: str) -> None:
        self.emit(CodeEvent(code=code))

    def output(self, output: Output) -> None:
        self.emit(OutputEvent(output=output))

    def status(self, text: str) -> None:
        self.emit(StatusEvent(text=text))

    def cancelled(self) -> bool:
        return self.interrupted() or self.meter.seconds_left() <= 0

    def check(self) -> None:
        """Raise `Stop` if the task was interrupted or is out of time."""
        if self.cancelled():
            raise Stop("interrupted" if self.interrupted() else "seconds")

    def seconds_left(self) -> float:
        return self.meter.seconds_left()

    def _token(self, text: str) -> None:
        self.emit(TokenEvent(text=text))

    def _repetition(self, outcome: Outcome) -> str:
        """A reminder if the same code recently gave the same error or output. A small model may never notice."""
        if not (cell := outcome.cell):
            return ""
        same_code = [
            other.cell
            for other in self.log.latest("outcome", Outcome, _RECENT_CELLS, after=self.task.key)
            if other.cell and other.key != outcome.key and other.code == outcome.code
        ]
        if cell.error:
            return templates.REPEATED if any(other.error == cell.error for other in same_code) else ""
        return templates.SAME_AGAIN if any(other.text == cell.text for other in same_code) else ""

    def _may_revise(self) -> bool:
        sent_back = self.log.latest("outcome", Outcome, _MAX_REVISIONS, after=self.task.key)
        return sum(outcome.status == "sent_back" for outcome in sent_back) < _MAX_REVISIONS
