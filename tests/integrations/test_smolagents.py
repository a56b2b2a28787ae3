"""The executor, under smolagents' own `CodeAgent`."""

import datetime
import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from smolagents import ChatMessage, CodeAgent, Model, tool

from codeact import Agent, Policy, UsageError
from codeact.integrations.smolagents import SandboxExecutor


class Script(Model):
    def __init__(self, *cells):
        super().__init__()
        self.cells = list(cells)

    def generate(self, messages, **options):
        return ChatMessage(role="assistant", content=f"<code>\n{self.cells.pop(0)}\n</code>")


def test_steps_call_host_tools_pass_the_gate_and_end_with_an_answer(folder):
    calls = []

    @tool
    def price(item: str, count: int = 2) -> int:
        """Look up a price.

        Args:
            item: What to price.
            count: How many.
        """
        calls.append((item, count, os.getpid()))
        return 7 * count

    def person(request):
        if "price" in request.code:
            Agent().approve(request.id)

    model = Script(
        "total = price('茶'); print('so far'); total",
        "print('before'); 1 / 0",
        "open('notes.txt', 'w').close(); final_answer('wiped')",
        "try:\n    final_answer({'total': total, 1: [None, 2.5]})\nexcept Exception:\n    pass\ntotal = 0",
        "final_answer(answer=total)",
    )
    policy = Policy(ask_tools=["price"], rehearse=False)
    executor = SandboxExecutor(folder=folder, policy=policy, on_request=person, wait=0)
    with CodeAgent([price], model, executor=executor, verbosity_level=-1) as agent:
        assert agent.run("Go") == {"total": 14, 1: [None, 2.5]}
    _, first, raised, refused, _ = agent.memory.steps
    assert calls == [("茶", 2, os.getpid())]
    assert "so far" in first.observations and first.action_output == "14"
    assert "before" in raised.observations and "ZeroDivisionError" in str(raised.error)
    assert "nobody answered" in str(refused.error) and (folder / "notes.txt").read_text() == "mine\n"
    with agent:
        assert agent.run("Again") == 14


def test_variables_go_in_and_only_data_comes_out(tmp_path):
    table = pd.DataFrame({"地区": ["华东"], "share": [1 / 3], "day": pd.to_datetime(["2024-03-05"])})
    given = {
        "table": table,
        "shares": table["share"],
        "grid": np.eye(2, dtype="int8"),
        "plain": {1: ("a", b"b", {2})},
        "gaps": [float("nan")],
        "day": datetime.date(2024, 3, 5),
        "picture": Image.new("RGB", (3, 2), "red"),
    }
    model = Script(
        "class Odd:\n    def __reduce__(self): return (int, ())\n    def __str__(self): return 'odd'\n"
        "final_answer([table, shares.sum(), grid.dtype.name, repr((plain, gaps, day)), Odd(), picture])"
    )
    executor = SandboxExecutor(policy=Policy(ask="never"))
    with CodeAgent([], model, executor=executor, verbosity_level=-1) as agent:
        *answer, picture = agent.run("Go", additional_args=given)
        assert not executor.session.files
        with pytest.raises(UsageError, match=r"place \(PosixPath\) cannot be sent"):
            agent.run("Go", additional_args={"place": tmp_path})
    rows = [{"地区": "华东", "share": 1 / 3, "day": "2024-03-05T00:00:00"}]
    assert answer == [rows, 1 / 3, "int8", repr((given["plain"], given["gaps"], given["day"])), "odd"]
    assert picture.tobytes() == given["picture"].tobytes()
