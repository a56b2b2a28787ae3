import os
from contextlib import ExitStack

import pytest

from codeact.models.model import Model
from tests.mock_ollama import MockOllama


@pytest.fixture(autouse=True)
def plain_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OLLAMA_", "OPENAI_", "DEEPSEEK_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setattr("codeact.models.model.RETRY_SECONDS", 0)


@pytest.fixture
def ollama():
    with ExitStack() as stack:

        def serve(*turns, spec="m", path="", thinking=None, **options):
            server = stack.enter_context(MockOllama(turns, **options))
            return Model(spec, base_url=server.url + path, thinking=thinking), server

        yield serve
