"""A session at one moment. The log keeps these; the head names the current one."""

from codeact.container.snapshot import Namespace
from codeact.container.tree import Entry, Tree
from codeact.values import Value


class Listing(Value):
    """The workspace. `inputs` are those of its files that are the user's."""

    files: dict[str, Entry] = {}
    inputs: tuple[str, ...] = ()

    @classmethod
    def of(cls, files: Tree, inputs: set[str]) -> "Listing":
        """In one spelling, so that equal listings are stored once."""
        kept = sorted(path for path in inputs if path in files and not files[path].directory)
        return cls(files=dict(sorted(files.items())), inputs=tuple(kept))


class State(Value):
    """`listing` and `step` are keys in the log: of the files, and of the last cell that still counts."""

    listing: str
    namespace: Namespace = Namespace()
    step: str | None = None
