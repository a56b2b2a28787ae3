"""A seeded random user, who works in a folder session, runs batches, and tries to continue after any failure."""

from itertools import count

from tests.chaos import faults
from tests.chaos.oracle import Broken

_TRIES, _ROUNDS = 5, 60
# What each kind of step does before it writes its note, and the host tools that it calls.
_STEPS = {
    "note": ("", ()),
    "mend": (f"open('{faults.FILLER}', 'w').close()", ()),
    "charge": ("charge({n})", ("charge",)),
    "transfer": ("charge({n})\ntransfer({n})", ("charge", "transfer")),
    "append": ("", ()),
    "disguised": ("", ()),
    "delete": ("import os\nos.remove('keep.txt')", ()),
}
_APPENDS = {"append": "'data.txt'", "disguised": "open('which.txt').read()"}
_MIX = {
    "note": 4,
    "charge": 4,
    "transfer": 2,
    "append": 3,
    "disguised": 2,
    "delete": 1,
    "undo": 3,
    "batch": 3,
}
_MIXES = {
    None: _MIX,
    "tool": {"charge": 3, "transfer": 2, "batch": 2},
    "model": {"charge": 4, "append": 1},
    "dask": {"batch": 1},
    "docker": {"reopen": 2, "batch": 1},
}
_JOB = "import time\ncharge(n)\nopen('out.txt', 'w').write(str(n))\nresult = [n * n, time.time_ns()]"


class User:
    def __init__(self, rig, oracle, place, rng):
        self._rig, self._oracle, self._place, self._rng = rig, oracle, place, rng
        self._numbers, self._id, self._mode = count(100, 100), None, None

    def begin_session(self):
        self._oracle.new_session(folder := self._place / f"folder-{next(self._numbers)}")
        self._id = self._insist("begin", folder, self._rng.random() < 0.35)
        self.recover(by_model=False)

    def work_through(self, kind, mode):
        """Work in this mode until a fault of this kind has taken effect. Returns all the faults that took effect."""
        self._rig.trace.append(f"--- {kind}, in the mode {mode}")
        self._insist("choose", self._id, mode)
        self._mode = mode
        self._rig.fault = fault = faults.lay(kind, self._rig, self._rng)
        try:
            for _ in range(_ROUNDS):
                mix = _MIXES[fault.needs]
                self._do(*self._rng.choices(list(mix), list(mix.values())), fault.needs)
                if fault.landed:
                    return fault.landed
            raise Broken(f"The fault {kind!r} never landed.")
        finally:
            fault.lift()
            self._rig.fault = None

    def recover(self, by_model=True):
        """With the fault gone, a cell must run again, and find every variable and file as committed."""
        if not any(self._step("mend", by_model) for _ in range(_TRIES)):
            raise Broken("The session never ran a cell again.")
        self._oracle.check_files(self._insist("stored", self._id)[0])

    def leave(self):
        self._insist("close")
        self._rig.check_nothing_is_left()

    def _do(self, kind, needs):
        if kind == "batch":
            self._batch(on_dask=needs == "dask")
        elif kind == "undo" and len(self._oracle.steps) > 1:
            ending, _ = self._session("undo")
            self._oracle.undo_ended(ending == "returned", self._insist("stored", self._id)[1])
        elif kind in _STEPS:
            self._step(kind, needs == "model" or self._rng.random() < 0.6)
        else:
            if kind == "reopen":
                self._insist("close")
            self._step("charge")

    def _step(self, kind, by_model=False):
        number = next(self._numbers)
        self._rig.codes[number] = code = _cell(kind, number)
        willing = kind != "delete" and (kind == "mend" or self._rng.random() < 0.65)
        ending, result = self._session(*(("run", f"Do step {number}.") if by_model else ("execute", code)))
        for _ in range(4 * _TRIES):
            if ending != "returned":
                if self._rng.random() < 0.2:
                    self._session("cancel")
                ending, result = self._session("wait", 0)
                if ending == "raised" and "no task yet" in result:
                    return False
            elif request := result["pending"]:
                if willing:
                    self._oracle.approved.add(number)
                self._oracle.totals["approvals" if willing else "rejections"] += 1
                ending, result = self._session("approve" if willing else "reject", request.id)
            else:
                risky = kind in ("transfer", "delete", *_APPENDS)
                about = {"appends": kind in _APPENDS, "needs_consent": risky, "tools": _STEPS[kind][1]}
                whole = self._oracle.step_ended(number, result["cells"], **about)
                if by_model:
                    self._oracle.totals[f"cells in {self._mode}"] += whole
                return whole
        raise Broken(f"Step {number} never came to an end: {result}")

    def _batch(self, on_dask):
        first, rng = next(self._numbers), self._rng
        isolation = "container" if rng.random() < 0.15 else "process"
        ids = list(range(first + 1, first + (3 if isolation == "container" else 7)))
        jobs = [{"id": n, "code": _JOB, "inputs": {"n": n}} for n in ids]
        if rng.random() < 0.15:
            self._rig.codes[ids[0]] = f"import time\nprint(charge({ids[0]}), time.time_ns())"
            jobs[0] = {"id": ids[0], "task": f"Do step {ids[0]}."}
        spoiler = {"code": "open('keep.txt', 'a').write('0')", "files": [self._oracle.folder / "keep.txt"]}
        jobs.append({"id": first, **spoiler})
        keywords = {"name": f"batch {first}", "isolation": isolation, "workers": rng.choice((1, 1, 1, 2))}
        if self._rig.cluster and (on_dask or rng.random() < 0.6):
            keywords["cluster"] = self._rig.cluster.address
            self._oracle.totals["batches on Dask"] += 1
        # The second run must reuse every result that the first run finished.
        for _ in range(2):
            self._insist("batch", jobs, keywords)
            self._oracle.batch_ended([first, *ids])

    def _session(self, method, *arguments):
        return self._call("session", self._id, method, *arguments)

    def _insist(self, name, *arguments):
        for _ in range(_TRIES):
            self._oracle.results = {}
            ending, value = self._call(name, *arguments)
            if ending == "returned":
                return value
        raise Broken(f"{name} failed {_TRIES} times in a row: {value}")

    def _call(self, name, *arguments):
        ending = self._rig.call(name, *arguments)
        self._oracle.totals["calls"] += 1
        self._oracle.totals["errors raised"] += ending[0] == "raised"
        self._oracle.check_consent()
        return ending


def _cell(kind, n):
    """The code of step `n`. It prints a variable that lists the numbers of all the steps so far."""
    append = f"with open({_APPENDS[kind]}, 'a') as file: file.write('{n}\\n')" if kind in _APPENDS else ""
    lines = (
        f"# {n}",
        _STEPS[kind][0].format(n=n),
        f"with open('note-{n}.txt', 'w') as file: file.write('{n}')",
        append,
        f"try: ledger.append({n})\nexcept NameError: ledger = [{n}]",
        "del file\nprint(ledger)",
    )
    return "\n".join(filter(None, lines))
