"""The sessions that the server has open: how many, for how long, and the threads that work on them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import Literal

from codeact import threads
from codeact.agent import Agent
from codeact.errors import CodeActError, SessionError
from codeact.session.events import CodeEvent, Event, OutputEvent, StatusEvent, TokenEvent
from codeact.session.session import Session
from codeact.store.log import Log
from codeact.values import Value
from codeact.web.errors import Refusal
from codeact.web.options import ServerOptions

_ROUND_SECONDS = 0.25
_log = logging.getLogger("codeact.web")


class Seat:
    """`live` holds the passing events since the last stored one. A new list takes its place at each."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.live: list[Event] = []
        #: Changes whenever there is something new to show.
        self.pulse = 0
        #: Someone has the seat. They are `working` if they are moving a task on.
        self.taken = True
        self.working = self.stopping = False
        self.used = time.monotonic()
        #: The last answered request that the server went on from, so that a failure is not tried for ever.
        self.resumed: str | None = None

    def hear(self, event: Event) -> None:
        if isinstance(event, TokenEvent | OutputEvent | StatusEvent):
            self.live.append(event)
        else:
            self.live = [event] if isinstance(event, CodeEvent) else []
        self.pulse += 1

    def free(self) -> None:
        self.live, self.used = [], time.monotonic()
        self.working = self.stopping = self.taken = False
        self.pulse += 1


class _MadeHere(Value):
    """Marks a session that a server made."""


class Onward(Value):
    """What follows a decision. Only with `continuing` does this server act on it; `detail` says why not."""

    outcome: Literal["continuing", "batch", "missing", "elsewhere", "failed"]
    detail: str = ""


class Hub:
    def __init__(self, agent: Agent, options: ServerOptions) -> None:
        self.agent, self.options, self.store = agent, options, agent.store
        # Opens sessions made elsewhere, which keep their own model, tools and policy whatever the server's are.
        self._neutral = Agent(home=agent.home)
        self.seats: dict[str, Seat] = {}
        #: Why a session's task was cut short, until it is next worked on.
        self.errors: dict[str, str] = {}
        self.closing = threading.Event()
        self._lock = threading.Lock()

    def log(self, id: str) -> Log:
        try:
            return self.store.log(id)
        except SessionError:
            raise Refusal(404, f"There is no session {id!r}.") from None

    def create(self) -> str:
        with self.agent.session() as session:
            self.store.log(session.id).set_slot("web", _MadeHere())
        return session.id

    def delete(self, id: str) -> None:
        with self._lock:
            if seat := self.seats.get(id):
                self._check_free(seat)
                self._vacate(seat)
        self.store.delete(self.log(id).session)
        self.errors.pop(id, None)

    @contextmanager
    def using(self, id: str) -> Iterator[Session]:
        """The session, for something brief."""
        seat = self._take(id)
        try:
            yield seat.session
        finally:
            seat.free()

    def begin(self, id: str, task: Callable[[Session], object]) -> None:
        """Returns once the task is stored, and raises if it could not begin. It goes on in the background."""
        begun: Future[None] = Future()
        self._work(self._take(id), task, begun)
        begun.result()

    def resume(self, id: str) -> Onward:
        """Go on with the session's task, if this server can."""
        if _in_batch(self.log(id)):
            return Onward(outcome="batch")
        was_open = id in self.seats
        try:
            seat = self._take(id)
        except SessionError as error:
            # If it is busy here, the next round takes up the decision.
            here = id in self.seats
            return Onward(outcome="continuing") if here else Onward(outcome="elsewhere", detail=str(error))
        except CodeActError as error:
            return Onward(outcome="failed", detail=str(error))
        if missing := seat.session.missing:
            with self._lock:
                self._vacate(seat)
            return Onward(outcome="missing", detail=", ".join(missing))
        seat.resumed = self._answered(id)
        # The program that made a session may be about to open it again, so it is handed back at once.
        self._work(seat, lambda session: session.wait(0), hand_back=not was_open and not self._made_here(id))
        return Onward(outcome="continuing")

    def stop(self, id: str) -> None:
        if (seat := self.seats.get(self.log(id).session)) and seat.working:
            seat.stopping = True
            seat.session.interrupt()

    def tend(self) -> None:
        """Until `close`: act on decisions that were recorded elsewhere, and close idle sessions."""
        while not self.closing.wait(_ROUND_SECONDS):
            for seat in list(self.seats.values()):
                try:
                    self._tend(seat)
                except CodeActError as error:
                    _log.warning("Session %s: %s", seat.session.id, error)

    def close(self) -> None:
        self.closing.set()
        with self._lock:
            wait([threads.start(seat.session.close, "close") for seat in self.seats.values()])
            self.seats.clear()

    def _tend(self, seat: Seat) -> None:
        id = seat.session.id
        if seat.stopping:
            # A stop that came just before the work began would otherwise be lost.
            seat.session.interrupt()
        if not seat.taken and self._answered(id) not in (None, seat.resumed):
            self.resume(id)
        with self._lock:
            if (
                self.seats.get(id) is seat
                and not seat.taken
                and time.monotonic() - seat.used > self.options.idle
            ):
                self._vacate(seat)

    def _take(self, id: str) -> Seat:
        if _in_batch(self.log(id)):
            raise Refusal(409, "This session belongs to a batch, which alone moves it on.")
        agent = self.agent if self._made_here(id) else self._neutral
        with self._lock:
            if self.closing.is_set():
                raise Refusal(503, "The server is stopping.")
            if seat := self.seats.get(id):
                self._check_free(seat)
                seat.taken = True
            else:
                self._make_room()
                seat = self.seats[id] = Seat(agent.open(id))
            return seat

    def _check_free(self, seat: Seat) -> None:
        if seat.taken:
            raise SessionError("This session is busy. Wait for it, or stop it.")

    def _make_room(self) -> None:
        if len(self.seats) < self.options.sessions:
            return
        if not (free := [seat for seat in self.seats.values() if not seat.taken]):
            raise Refusal(
                429,
                f"The server keeps {self.options.sessions} sessions open at most, and all are working. "
                "Try again when one is done, or raise --max-sessions.",
            )
        self._vacate(min(free, key=lambda seat: seat.used))

    def _vacate(self, seat: Seat) -> None:
        # The claim is given up even if Docker fails, and a container ends with its channel.
        with suppress(CodeActError):
            seat.session.close()
        self.seats.pop(seat.session.id, None)

    def _work(
        self,
        seat: Seat,
        task: Callable[[Session], object],
        begun: Future[None] | None = None,
        hand_back: bool = False,
    ) -> None:
        def hear(event: Event) -> None:
            seat.hear(event)
            if begun and not begun.done() and event.type == "task":
                begun.set_result(None)

        def run() -> None:
            failure = None
            try:
                with seat.session.listening(hear):
                    task(seat.session)
            except Exception as error:
                failure = _explained(error)
            if failure and (not begun or begun.done()):
                self.errors[seat.session.id] = str(failure)
            if hand_back:
                self._hand_back(seat)
            else:
                seat.free()
            if begun and not begun.done():
                begun.set_exception(failure or SessionError("The task did not begin. Try again."))

        self.errors.pop(seat.session.id, None)
        seat.working, seat.stopping = True, False
        threads.start(run, "web")

    def _hand_back(self, seat: Seat) -> None:
        with self._lock, suppress(CodeActError):
            seat.free()
            # Whoever answered while it was busy has been told that it goes on.
            if self._answered(seat.session.id) in (None, seat.resumed):
                self._vacate(seat)

    def _answered(self, id: str) -> str | None:
        filed = self.agent.inbox.open_in(id)
        return filed.request.id if filed and filed.decision else None

    def _made_here(self, id: str) -> bool:
        return self.log(id).slot("web", _MadeHere) is not None


def _in_batch(log: Log) -> bool:
    return log.database.one("SELECT batch FROM sessions WHERE id = ?", log.session) is not None


def _explained(error: Exception) -> CodeActError:
    if isinstance(error, CodeActError):
        return error
    _log.error("A task failed", exc_info=error)
    return CodeActError(f"The server failed with {type(error).__name__}. Its log has the details.")
