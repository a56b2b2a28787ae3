from functools import partial

import pytest

from codeact import run_batch
from codeact.runtime.backends.docker import containers
from codeact.runtime.backends.docker.engine import client


@pytest.fixture
def run():
    """The cheapest way to run jobs: one worker, which forks each."""
    return partial(run_batch, workers=1, isolation="process", progress=False)


@pytest.fixture
def made(monkeypatch):
    """The ids of the containers that this process makes. None may be left when the test ends."""
    ids, create = [], containers.create

    def noting(*arguments):
        ids.append(container := create(*arguments))
        return container

    monkeypatch.setattr(containers, "create", noting)
    yield ids
    assert not {container["Id"] for container in client().api.containers(all=True)} & set(ids)
