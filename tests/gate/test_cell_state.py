"""The cell states that earlier releases stored, without a phase, are read in the right phase."""

import json

import pytest

from codeact.gate.cell_state import CellState
from codeact.store.log import dump, parse

pytestmark = pytest.mark.quick

RAN = {"after": "key", "cell": {"code": "x", "status": "ok"}}
CRASHED = {"after": "key", "cell": {"code": "x", "status": "crashed", "restarted": True}}


@pytest.mark.parametrize(
    ("stored", "phase", "restored"),
    [
        ({"after": "", "cell": None, "outcome": None}, "flagged", False),
        (RAN | {"outcome": None}, "flagged_and_held", False),
        ({"cleared": False}, "flagged", False),
        ({"cleared": True}, "cleared", False),
        (RAN | {"cleared": True}, "cleared_and_held", False),
        (CRASHED | {"cleared": False}, "flagged_and_held", True),
    ],
)
def test_a_stored_state_gets_its_phase(stored, phase, restored):
    state = parse(CellState, json.dumps({"action": {"key": "k", "code": "x"}, "code": "x", **stored}))
    assert (state.phase, state.restored) == (phase, restored)
    assert parse(CellState, dump(state)) == state
