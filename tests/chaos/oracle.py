"""What must be true, worked out from what the user did and was told. It never reads the store itself."""

from collections import Counter
from typing import NamedTuple

from codeact.container.sources import PARTIAL

#: The user's files. Approved cells add lines to the first; nothing may ever touch the others.
INPUTS = {"data.txt": b"start\n", "keep.txt": b"precious\n", "which.txt": b"data.txt"}


class Broken(Exception):
    """A promise was not kept."""


class Step(NamedTuple):
    """A committed cell. One that is `whole` ran to its end; any other may have left only an empty note."""

    number: int
    whole: bool
    appends: bool


class Oracle:
    def __init__(self):
        self.approved, self.calls = set(), Counter()
        self.totals = Counter()
        self._told, self._finished, self.results = [], {}, {}

    def new_session(self, folder):
        folder.mkdir()
        for name, data in INPUTS.items():
            (folder / name).write_bytes(data)
        self.folder, self.steps, self.undone = folder, [], 0

    def hear(self, kind, value):
        {"tool": self._tool_ran, "cell": self._told.append, "job": self._job_ended}[kind](value)

    def step_ended(self, number, cells, *, appends, needs_consent, tools):
        """Returns whether its cell ran to the end."""
        cells = [cell for cell in cells if cell["code"].startswith(f"# {number}\n")]
        told, self._told = self._told, []
        _expect(len(cells) <= 1 and len(told) <= 1, f"Step {number} was committed more than once.")
        _expect(all(cell in cells for cell in told), f"The committed cell of step {number} was lost.")
        if not cells:
            return False
        whole = bool(cells[0]["stdout"]) and not cells[0]["restarted"]
        self.steps.append(Step(number, whole, appends))
        self.totals["cells"] += 1
        if whole:
            _expect(number in self.approved or not needs_consent, f"Step {number} committed unapproved.")
            _expect(all(self.calls[tool, number] for tool in tools), f"Step {number} skipped a tool.")
            seen, due = cells[0]["stdout"].strip(), [step.number for step in self.steps if step.whole]
            _expect(seen == str(due), f"Step {number} found the variable {seen}, not {due}.")
        return whole

    def undo_ended(self, returned, undone):
        """One that was cut short may have happened or not, but wholly."""
        _expect(undone - self.undone in ((1,) if returned else (0, 1)), "An undo was lost or repeated.")
        if undone > self.undone:
            self.steps.pop()
            self.totals["undos"] += 1
        self.undone = undone

    def batch_ended(self, ids):
        _expect(self.results.keys() == set(ids), f"The batch gave {list(self.results)}, not {ids}.")

    def check_consent(self):
        """This holds at every moment, even straight after a kill."""
        files = self.folder_files()
        for name, data in INPUTS.items():
            _expect(files.get(name, b"").startswith(data), f"The user's {name} was damaged.")
            added = {int(line) for line in files[name].removeprefix(data).split()}
            _expect(added <= self.approved, f"Unapproved lines reached {name}: {added - self.approved}.")

    def check_files(self, files, where):
        whole = [step for step in self.steps if step.whole]
        due = {**INPUTS, **{f"note-{step.number}.txt": b"%d" % step.number for step in whole}}
        due["data.txt"] += b"".join(b"%d\n" % step.number for step in whole if step.appends)
        begun = {f"note-{step.number}.txt" for step in self.steps if not step.whole}
        found = {name: data for name, data in files.items() if data or name not in begun}
        wrong = {
            n: (found.get(n), due.get(n)) for n in found.keys() | due.keys() if found.get(n) != due.get(n)
        }
        _expect(not wrong, f"Files in {where} are not as committed (found, due): {wrong}.")

    def folder_files(self):
        paths = [path for path in self.folder.glob("*.txt") if not path.name.startswith(PARTIAL)]
        return {path.name: path.read_bytes() for path in paths}

    def _tool_ran(self, call):
        self.calls[call] += 1
        self.totals["tool calls"] += 1
        _expect(self.calls[call] == 1, f"The host tool call {call} ran twice.")
        _expect(call[0] != "transfer" or call[1] in self.approved, f"{call} ran unapproved.")

    def _job_ended(self, job):
        """A job's value holds the time at which it ran, so a second run cannot pass for the first."""
        id, status, _ = job
        _expect(id not in self.results, f"Job {id} gave two results.")
        self.results[id] = status
        if status == "ok" and id not in self._finished:
            self._finished[id] = job
            self.totals["jobs"] += 1
        _expect(self._finished.get(id, job) == job, f"The finished job {id} was lost: it is now {job}.")


def _expect(holds, otherwise):
    if not holds:
        raise Broken(otherwise)
