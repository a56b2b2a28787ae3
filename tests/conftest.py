"""The fixtures and settings that the tests share."""

import os
import signal
import time
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from codeact import Agent, CodeActError, Limits, Sandbox, Snapshot
from codeact.runtime.backends.docker.engine import client
from codeact.testing import ScriptedModel
from tests.scripting import SALES

# A suite started in the background inherits an ignored Ctrl-C, and would pass that on to the programs it tests.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=5000, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: is fast and needs no Docker, so `make test-quick` runs it")


def pytest_collection_finish(session):
    """Only the quick tests run without Docker. If others are chosen, the suite fails at once and says why."""
    if all(item.get_closest_marker("quick") for item in session.items):
        return
    from codeact.runtime.backends.docker.image import ensure_image

    try:
        ensure_image()
    except CodeActError as error:
        pytest.exit(f"The tests need Docker and the sandbox image: {error}", returncode=1)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the user's own sessions or settings."""
    for name in [name for name in os.environ if name.startswith("CODEACT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CODEACT_LANG", "en")
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CODEACT_HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    return folder


@pytest.fixture(scope="session")
def shared_box():
    """One container for the tests in which isolation is not the point."""
    with Sandbox() as box:
        yield box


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


@pytest.fixture
def folder(tmp_path):
    """A user's folder that holds sales.csv."""
    folder = tmp_path / "reports"
    folder.mkdir()
    (folder / "sales.csv").write_bytes(SALES)
    return folder


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens sessions that last as long as the module, each with a model to script."""
    with ExitStack() as stack:

        def open_session(tools=(), native=False, **options):
            model = ScriptedModel([], tools=native)
            options = {"critic": False, "home": tmp_path_factory.mktemp("modes"), **options}
            return model, stack.enter_context(Agent(model, tools=tools, **options).session())

        yield open_session
