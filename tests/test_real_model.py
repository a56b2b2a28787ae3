"""A real small model through real Ollama. Nothing here depends on how well the model answers."""

from pathlib import Path

import pytest

from codeact import Agent, Budget, Policy
from scripts.local_model import local_model

SALES = Path(__file__).parents[1] / "examples/sales.csv"


# On a new machine this installs Ollama and imports the model first.
@pytest.mark.timeout(1500)
def test_a_real_model_is_streamed_counted_and_bounded():
    before = SALES.read_bytes()
    with local_model("smollm2:360m") as (url, name):
        agent = Agent(name, base_url=url, context=1024, budget=Budget(steps=2), policy=Policy(ask="never"))
        with agent.session(files=[SALES]) as session:
            events = list(session.stream("Print the number of rows."))
            assert session.read("sales.csv") == before

    result = events[-1].result
    assert result.status == "done" or result.stop_reason == "steps"
    assert "".join(event.text for event in events if event.type == "token").strip()
    assert result.usage.calls >= 2
    assert 100 < result.usage.prompt_tokens <= 1024 * result.usage.calls
    assert 0 < result.usage.output_tokens <= 256 * result.usage.calls
    replies = "".join(event.text for event in events if event.type == "reply")
    assert all(cell.code.splitlines()[-1].strip() in replies for cell in result.cells)
    assert result.cells == [event.cell for event in events if event.type == "cell"]
