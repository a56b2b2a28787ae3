"""A session that the server has open, with what it is doing that is not yet in its history."""

import time

from codeact.session.events import CodeEvent, Event, OutputEvent, StatusEvent, TokenEvent
from codeact.session.session import Session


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
