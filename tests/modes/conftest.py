from contextlib import ExitStack

import pytest

from codeact import Agent
from codeact.testing import ScriptedModel


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens sessions that last as long as the module, each with a model to script."""
    with ExitStack() as stack:

        def open_session(tools=(), native=False, **options):
            model = ScriptedModel([], tools=native)
            options = {"critic": False, "home": tmp_path_factory.mktemp("modes"), **options}
            return model, stack.enter_context(Agent(model, tools=tools, **options).session())

        yield open_session
