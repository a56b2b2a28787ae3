"""One listener's view of a session: what it has yet to be told."""

from collections.abc import Iterator
from itertools import islice

from fastapi.sse import ServerSentEvent

from codeact.session.events import Event
from codeact.store.log import Log
from codeact.web import items
from codeact.web.session_manager import Hub
from codeact.web.status import Standing, Watch

_AT_A_TIME = 20


class Feed:
    """The history comes from the store, so it is the same after a reload, and for work in another program."""

    def __init__(self, hub: Hub, log: Log, after: int) -> None:
        self._hub, self._log, self._after, self._watch = hub, log, after, Watch(hub, log)
        self._standing: Standing | None = None
        self._live: list[Event] | None = None
        self._told = 0
        #: Whether more history is waiting to be read.
        self.behind = True

    def news(self) -> list[ServerSentEvent]:
        return list(self._news())

    def _news(self) -> Iterator[ServerSentEvent]:
        # Read before the history, so that whoever is told "idle" has been told all that happened.
        standing, seat = self._watch.standing(), self._hub.seats.get(self._log.session)
        fresh = list(islice(items.stored(self._hub.store, self._log, self._after), _AT_A_TIME))
        for position, item in fresh:
            self._after = position
            yield ServerSentEvent(event="item", id=str(position), data=item)
        self.behind = len(fresh) == _AT_A_TIME
        if self.behind:
            return
        yield from self._passing(seat.live if seat else [])
        if standing != self._standing:
            self._standing = standing
            yield ServerSentEvent(event="state", data=standing)

    def _passing(self, live: list[Event]) -> Iterator[ServerSentEvent]:
        reset = live is not self._live and self._told > 0
        start = self._told if live is self._live else 0
        new = live[start:]
        self._live, self._told = live, start + len(new)
        if new or reset:
            shown = [items.item(self._hub.store, event) for event in new]
            yield ServerSentEvent(event="live", data={"reset": start == 0, "items": shown})
