"""How the gate's caller follows and bounds a cell."""

from codeact.runtime.cell import Output


class Watcher:
    """This one does neither; callers override what they need."""

    def running(self, code: str) -> None:
        """The real run begins."""

    def output(self, output: Output) -> None:
        """The real run wrote or showed something."""

    def status(self, text: str) -> None:
        """Something slow begins."""

    def cancelled(self) -> bool:
        return False

    def check(self) -> None:
        """Raise if the work is to stop here."""

    def seconds_left(self) -> float:
        return float("inf")
