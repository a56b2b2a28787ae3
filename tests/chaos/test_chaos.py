"""A short run of the harness. `make chaos` is the long one."""

import json
import subprocess
import sys

import pytest

from tests.chaos.faults import KINDS
from tests.modes.scripts import MODES


@pytest.mark.timeout(900)
def test_the_promises_hold_under_every_kind_of_fault(pytestconfig):
    command = [sys.executable, "-m", "tests.chaos", "--faults", str(len(KINDS)), "--lanes", "3"]
    run = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    assert report["broken"] == []
    assert set(report["landed"]) == set(KINDS)
    assert report["work"].keys() >= {"batches on Dask", *(f"cells in {mode}" for mode in MODES)}
