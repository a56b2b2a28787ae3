"""Opens a command's session and runs a task in it: shows progress, asks the person, and handles Ctrl-C."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from codeact import threads
from codeact.backends.docker import engine
from codeact.cli import exit_codes, stored
from codeact.cli.flags import GateFlags, Handback, Places, Saving
from codeact.cli.output import Handing, check_out
from codeact.cli.progress import Progress
from codeact.cli.screen import Screen
from codeact.errors import CodeActError, RequestError, UsageError
from codeact.gate.requests import Decision, Request
from codeact.runtime import sources
from codeact.session.results import Result, Task

if TYPE_CHECKING:
    from codeact.agent import Agent
    from codeact.session.session import Session

Work = Callable[[], Result]
_POLL_SECONDS = 0.1
_BUDGETS = ("steps", "seconds", "tokens", "stall")


def at_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def errand(agent: "Agent", session: "Session", handback: Handback, start: Work | None) -> int:
    """Do one task, or with no `start` finish the last, and hand back its result. Returns the exit status."""
    guide = Guide(agent, session, handback)
    try:
        if start and guide.has_request:
            earlier = guide.follow(None)
            if earlier.status == "waiting" or earlier.stop_reason == "interrupted":
                guide.screen.say("The new task was not begun, since the last one did not finish.", "yellow")
                return guide.hand_back(earlier)
            # With --json, stdout holds one result: the new task's.
            (guide.handing.save if handback.json else guide.show)(earlier)
        return guide.hand_back(guide.follow(start))
    except KeyboardInterrupt:
        guide.screen.say(f"Interrupted. To go on: {guide.handing.command('run --resume', session.id)}")
        return exit_codes.INTERRUPTED
    except CodeActError as error:
        if (task := guide.task) and not task.ending and not isinstance(error, UsageError):
            error.add_note(f"Then go on with: {guide.handing.command('run --resume', session.id)}")
        raise


class Guide:
    def __init__(self, agent: "Agent", session: "Session", handback: Handback) -> None:
        self._agent, self._session, self._handback = agent, session, handback
        self.screen = Screen()
        echo = sys.stdout.isatty() and sys.stderr.isatty() and not handback.json
        self.handing = Handing(self.screen, handback, agent.home, session.folder)
        self._progress = Progress(self.screen, self._own_code, echo)
        self._echo, self._interrupted = echo, False

    @property
    def task(self) -> Task | None:
        return self._agent.store.log(self._session.id).slot("task", Task)

    @property
    def has_request(self) -> bool:
        """Whether there is one that the session has yet to act on, answered or not."""
        return self._agent.inbox.open_in(self._session.id) is not None

    @property
    def _own_code(self) -> bool:
        return (task := self.task) is not None and not task.mode

    def follow(self, start: Work | None) -> Result:
        """Work until the task ends, or waits for a decision that is not to be had here."""
        self._progress.ran = self._interrupted = False
        result = self._attend(start or partial(self._session.wait, 0))
        while request := result.pending:
            self.screen.card(request)
            self._progress.card_shown(request.code)
            if self._handback.wait and not self._interrupted:
                self.handing.how_to_decide(request)
                result = self._attend(self._session.wait, "Waiting for a decision")
            elif at_terminal() and not self._interrupted and self._ask(request):
                result = self._attend(partial(self._session.wait, 0))
            else:
                break
            if result.pending == request:
                break
        return result

    def show(self, result: Result) -> None:
        self.handing.show(result, self._own_code, echoed=self._echo and self._progress.ran)

    def hand_back(self, result: Result) -> int:
        self.show(result)
        self.handing.how_to_go_on(result)
        if result.status == "waiting":
            return exit_codes.WAITING
        if result.stop_reason == "interrupted" or (self._interrupted and self._own_code):
            return exit_codes.INTERRUPTED
        if result.status == "stopped":
            return exit_codes.STOPPED if result.stop_reason in _BUDGETS else exit_codes.FAILED
        succeeded = not self._own_code or (result.cells and result.cells[-1].status == "ok")
        return exit_codes.DONE if succeeded else exit_codes.FAILED

    def _ask(self, request: Request) -> bool:
        """Whether the request is now settled, here or elsewhere."""
        from codeact.cli.approval_prompt import Asker, SettledElsewhere

        try:
            decision: Decision | None = Asker(
                self.screen, request, lambda: bool(self._session.pending)
            ).decision()
            if decision:
                self._agent.inbox.decide(request.id, decision.type, decision.text, remember=decision.remember)
            return decision is not None
        except SettledElsewhere:
            self.screen.say("That was decided elsewhere.", "yellow")
        except RequestError as error:
            self.screen.line(str(error), "yellow")
        return True

    def _attend(self, work: Work, doing: str = "Working") -> Result:
        """The work runs on a thread, so that Ctrl-C stops it in good order, not at whatever line it is on."""
        with self._progress.live(doing), self._session.listening(self._progress):
            future = threads.start(work, "command")
            while not future.done():
                try:
                    # Again and again, since a session that has not begun yet forgets it.
                    if self._interrupted:
                        self._session.interrupt()
                    wait([future], _POLL_SECONDS)
                except KeyboardInterrupt:
                    if self._interrupted:
                        raise
                    self._interrupted = True
            return future.result()


@contextmanager
def opened(
    flags: GateFlags, places: Places, saving: Saving, resume: str | None, needs_model: bool
) -> Iterator[tuple["Agent", "Session"]]:
    """What can be told beforehand is, and a new session that never got a task is not kept."""
    check_out(saving.out)
    for path in filter(None, [*(places.files or ()), places.folder, *places.mounts().values()]):
        sources.existing(path)
    agent, session = _resume(flags, places, resume) if resume else _start(flags, places, needs_model)
    try:
        with session:
            if resume and places.files:
                session.add(places.files)
            yield agent, session
    finally:
        if not resume and agent.store.log(session.id).slot("task", Task) is None:
            agent.store.delete(session.id)


def _start(flags: GateFlags, places: Places, needs_model: bool) -> tuple["Agent", "Session"]:
    engine.client()
    agent = flags.agent()
    if needs_model:
        from codeact.models.model import check_model

        check_model(agent.setup.model, flags.base_url)
    return agent, agent.session(places.files or (), places.folder, places.mounts())


def _resume(flags: GateFlags, places: Places, given: str) -> tuple["Agent", "Session"]:
    log = stored.find(stored.open_store(flags.home), given)
    setup = stored.setup_of(log)
    folder = places.folder and sources.existing(places.folder)
    mounts = sources.check_mounts(places.mounts())
    if setup and (folder not in (None, setup.folder) or mounts.items() - setup.mounts.items()):
        raise UsageError("A session keeps the folder and mounts that it began with. Add files with --file.")
    agent = flags.agent(setup)
    return agent, agent.open(log.session)
