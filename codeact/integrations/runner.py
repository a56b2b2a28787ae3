"""Runs another agent's code in a session, and sees it through any wait for a person."""

import logging
import threading

from codeact.errors import UsageError
from codeact.gate.inbox import Inbox
from codeact.gate.requests import Request
from codeact.integrations.cells import not_run, outcome_of
from codeact.session.langgraph_adapter import Call, NodeCalls, Place, current_place
from codeact.session.session import Session
from codeact.store.audit import code_hash
from codeact.store.states import Outcome
from codeact.tasks.results import Result

WAIT_SECONDS = 600
_logger = logging.getLogger("codeact")


class Runner:
    """In a graph that can be resumed, a request is an interrupt, unless `interrupts` is off.

    Otherwise it waits in the inbox, and is withdrawn after `wait` seconds. Calls from several threads queue.
    """

    def __init__(self, session: Session, wait: float | None, interrupts: bool = True) -> None:
        if not isinstance(session, Session):
            raise UsageError(f"This takes a session, like Agent().session(), not {type(session).__name__}.")
        self.session, self._wait, self._interrupts = session, check_wait(wait), interrupts
        self._inbox = Inbox(session.log.database)
        self._calls = NodeCalls(session.log)
        self._turn = threading.RLock()

    def run(self, code: str, call_id: str = "") -> Outcome:
        place = current_place() if self._interrupts else None
        with self._turn:
            if not place:
                return self._obstacle(code, None) or self._through_inbox(code, self.session.execute(code))
            key = f"{call_id}/{code_hash(code)}"
            return self._calls.once(key, place, lambda call: self._through_interrupts(call, code, place))

    def refresh(self) -> None:
        """Bring the session's files up to date with its folder, unless a request holds them as they are."""
        with self._turn:
            if not self._inbox.open_in(self.session.id):
                self.session.refresh()

    def _obstacle(self, code: str, place: Place | None) -> Outcome | None:
        """A session waits for one thing at a time. Clear an earlier call's request, or say that it remains."""
        if not (filed := self._inbox.open_in(self.session.id)):
            return None
        asker = self._calls.asker(filed.request)
        if filed.decision:
            self.session.wait(0)
        elif place and asker and asker.thread == place.thread and asker.step != place.step:
            # As in any graph, new input takes the place of an interrupt that was never answered.
            self.session.cancel()
        if not (request := self.session.pending):
            return None
        return not_run(code, f"Earlier code waits for the user (request {request.id}). Try again after that.")

    def _through_inbox(self, code: str, result: Result) -> Outcome:
        while request := result.pending:
            if self._wait != 0:
                _logger.warning("%s\n%s", request, how_to_decide(request))
            try:
                result = self.session.wait(self._wait)
            except KeyboardInterrupt:
                self.session.cancel()
                raise
            if result.pending and result.pending.id == request.id:
                self.session.cancel()
                return not_run(code, "It needs the user's approval, and nobody answered.")
        return outcome_of(code, result)

    def _through_interrupts(self, call: Call, code: str, place: Place) -> Outcome:
        if call.request:
            key, now = self._inbox.get(call.request).key, self._inbox.open_in(self.session.id)
            if not now or now.key != key:
                return self.session.log.get(key, Outcome) or not_run(code, "Its request was withdrawn.")
            result = self.session.wait(0)
        elif obstacle := self._obstacle(code, place):
            return obstacle
        else:
            result = self.session.execute(code)
        while request := result.pending:
            call.ask(self._inbox, request)
            result = self.session.wait(0)
        return outcome_of(code, result)


def check_wait(wait: float | None) -> float | None:
    if wait is not None and not (isinstance(wait, int | float) and wait >= 0):
        raise UsageError(f"`wait` is a number of seconds, or None for no limit, not {wait!r}.")
    return wait


def how_to_decide(request: Request) -> str:
    yes = f"respond {request.id} TEXT" if request.kind == "question" else f"approve {request.id}"
    return (
        f"The user can decide with `codeact {yes}` or `codeact reject {request.id}`, or in `codeact serve`."
    )
