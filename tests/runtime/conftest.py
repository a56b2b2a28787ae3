import time

import pytest

from codeact import Limits, Sandbox, Snapshot
from codeact.backends.docker.engine import client


@pytest.fixture(scope="module")
def module_box():
    with Sandbox() as box:
        yield box


@pytest.fixture
def box(module_box):
    """An empty workspace and a new kernel, at far less than the cost of a container."""
    module_box.restore(Snapshot())
    return module_box


@pytest.fixture(scope="session")
def small_box():
    with Sandbox(limits=Limits(memory="256m", pids=40, cpus=1, output="20k")) as box:
        yield box


@pytest.fixture
def small(small_box):
    small_box.restore(Snapshot())
    return small_box


@pytest.fixture(scope="session")
def value():
    def value(box, code):
        cell = box.run(code)
        assert cell.status == "ok", (cell.error, cell.text)
        return cell.value

    return value


@pytest.fixture(scope="session")
def eventually():
    def eventually(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)

    return eventually


@pytest.fixture(scope="session")
def exists():
    return lambda container: bool(client().api.containers(all=True, filters={"id": container}))
