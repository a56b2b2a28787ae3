"""What must be true, worked out from what the user did and was told. It never reads the store itself."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from tests.chaos.faults import FILLER
from tests.folders.databases import OtherProgram
from tests.folders.listing import Item, differences, look, understood

#: The user's files. Approved cells add lines to the first; nothing may ever touch the others, or the
#: database beside them, whose rows are in its log.
INPUTS = {"data.txt": b"start\n", "keep.txt": b"precious\n", "which.txt": b"data.txt"}


class Broken(Exception):
    """One of codeact's guarantees was violated."""


class Step(NamedTuple):
    """A committed cell. If it is not `whole`, it did not run to its end, and may have left an empty note file."""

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
        self._usual_mode = look(folder)["data.txt"].mode
        (folder / "data.txt").chmod(0o600)
        program = OtherProgram(folder / "orders.sqlite")
        program.insert(1)
        program.end(crash=True)
        self._inputs = look(folder)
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
        """Check an undo. One that was interrupted must have happened either completely or not at all."""
        _expect(undone - self.undone in ((1,) if returned else (0, 1)), "An undo was lost or repeated.")
        if undone > self.undone:
            self.steps.pop()
            self.totals["undos"] += 1
        self.undone = undone

    def batch_ended(self, ids):
        _expect(self.results.keys() == set(ids), f"The batch gave {list(self.results)}, not {ids}.")

    def check_consent(self):
        """Check that no file changed without approval. This must hold at every moment, even right after a kill."""
        found = look(self.folder)
        untouched = {name: item for name, item in self._inputs.items() if name != "data.txt"}
        wrong = differences({name: found.get(name) for name in untouched}, untouched)
        _expect(not wrong, f"The user's files were damaged (found, due): {wrong}.")
        data = found["data.txt"].content if "data.txt" in found else b""
        _expect(data.startswith(INPUTS["data.txt"]), "The user's data.txt was damaged.")
        added = {int(line) for line in data.removeprefix(INPUTS["data.txt"]).split()}
        _expect(added <= self.approved, f"Unapproved lines reached data.txt: {added - self.approved}.")

    def check_files(self, session):
        """Check that the folder and the session's files, whose bytes are in `session`, match the committed cells."""
        whole, due = [step for step in self.steps if step.whole], dict(self._inputs)
        due |= {f"note-{s.number}.txt": Item("file", b"%d" % s.number, self._usual_mode) for s in whole}
        added = b"".join(b"%d\n" % step.number for step in whole if step.appends)
        due["data.txt"] = replace(due["data.txt"], content=INPUTS["data.txt"] + added)
        self._compare(look(self.folder), due, "the folder")
        due = {name: replace(item, mode=0) for name, item in due.items()}
        self._compare(understood({n: Item("file", data) for n, data in session.items()}), due, "the session")

    def _compare(self, found, due, where):
        begun = {f"note-{step.number}.txt" for step in self.steps if not step.whole}
        found = {n: item for n, item in found.items() if n != FILLER and (item.content or n not in begun)}
        wrong = differences(found, due)
        _expect(not wrong, f"Files in {where} are not as committed (found, due): {wrong}.")

    def _tool_ran(self, call):
        self.calls[call] += 1
        self.totals["tool calls"] += 1
        _expect(self.calls[call] == 1, f"The host tool call {call} ran twice.")
        _expect(call[0] != "transfer" or call[1] in self.approved, f"{call} ran unapproved.")

    def _job_ended(self, job):
        """Check a job's result. Its value includes the time at which it ran, so a second run is detected."""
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
