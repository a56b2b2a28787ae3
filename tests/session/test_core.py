"""The core works without the analyst's features, and tasks without a model load no model library."""

import subprocess
from pathlib import Path

from tests.scripting import SALES, python

THROUGH_THE_CORE = """
import sys
from pathlib import Path

from codeact.modes.tasks.config import OWN_MODEL, SessionConfig
from codeact.modes.tasks.model_set import ModelSet
from codeact.session.parts import Resources
from codeact.session.session import new_core_session
from codeact.store.store import Store
from codeact.testing import ScriptedModel

home, folder = map(Path, sys.argv[1:])
model = ScriptedModel(["```python\\nimport os\\nos.remove('sales.csv')\\n```", "It is deleted."])
setup = SessionConfig(model=OWN_MODEL, critic=False, folder=folder)
with new_core_session(Store(home), setup, Resources(ModelSet.of(setup, {"model": model}))) as session:
    request = session.run("Delete sales.csv").pending
    print(request.effects[0].kind, (folder / "sales.csv").exists())
    print(session.approve(request.id).answer, (folder / "sales.csv").exists())
    session.undo()
print([name for name in sys.modules if name.startswith("codeact.analyst")])
"""

WITHOUT_A_MODEL = """
import sys
from contextlib import suppress

from codeact import Agent, replay
from codeact.cli import main

with Agent(critic=False).session(folder=sys.argv[1]) as session:
    waiting = session.execute("import os\\nos.remove('sales.csv')")
    session.reject(waiting.pending.id)
    session.execute("import pandas\\nprint(pandas.read_csv('sales.csv').amount.sum())")
    recipe = session.save_recipe(f"{sys.argv[1]}/../recipe.py")
table, script = f"{sys.argv[1]}/sales.csv", recipe.path.with_name("script.py")
print(replay(recipe, [table]).answer)
script.write_text("print(6 * 7)")
for arguments in (["exec", script], ["replay", recipe.path, "-f", table]):
    sys.argv = ["codeact", *map(str, arguments)]
    with suppress(SystemExit):
        main()
print([name for name in sys.modules if name.startswith(("langchain", "langgraph"))])
"""


def output_of(code, *arguments):
    return python(code, *arguments, stdout=subprocess.PIPE).communicate()[0].splitlines()


def test_a_task_an_approval_and_an_undo_never_import_the_analyst(home, folder):
    assert output_of(THROUGH_THE_CORE, home, folder) == ["deleted True", "It is deleted. False", "[]"]
    assert Path(folder, "sales.csv").read_bytes() == SALES


def test_own_code_and_replays_import_neither_langchain_nor_langgraph(folder):
    assert output_of(WITHOUT_A_MODEL, folder) == ["30", "42", "30", "[]"]
