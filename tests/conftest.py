import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from codeact import CodeActError, Sandbox

# A suite started in the background inherits an ignored Ctrl-C, and would pass that on to the programs it tests.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.register_profile("long", max_examples=5000, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


def pytest_sessionstart(session):
    """Without Docker nothing here proves anything, so the suite fails at once and says why."""
    from codeact.backends.docker.image import ensure_image

    try:
        ensure_image()
    except CodeActError as error:
        pytest.exit(f"The tests need Docker and the sandbox image: {error}", returncode=1)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the user's own sessions or settings."""
    for name in [name for name in os.environ if name.startswith("CODEACT_")]:
        monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CODEACT_HOME", str(folder))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    return folder


@pytest.fixture(scope="session")
def shared_box():
    """One container for the tests in which isolation is not the point."""
    with Sandbox() as box:
        yield box
