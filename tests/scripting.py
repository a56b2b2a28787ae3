"""What the tests of sessions and of the gate share."""

import json
import subprocess
import sys
import textwrap
from pathlib import Path

from codeact import Agent
from codeact.testing import ScriptedModel

SALES = b"region,amount\nnorth,10\nsouth,20\n"
DELETE = "import os\nos.remove('sales.csv')"
# The analysis does not know that this writes, so only the effect check stands in the way.
DISGUISED = "import argparse\nargparse.FileType('w')('sales.csv').close()"


def py(code):
    return f"```python\n{code}\n```"


def verdict(word, reason="Because."):
    return json.dumps({"reason": reason, "verdict": word})


def scripted(*replies, **options):
    """An agent that contacts no server, with its model."""
    model = ScriptedModel(replies)
    return Agent(model, **{"critic": False, **options}), model


def script(model, *replies):
    """Give a model that tests share its next replies."""
    model.replies[:], model.calls[:] = replies, []


def heard(model, call=-1):
    """All that the model was sent in one call."""
    return "\n".join(message.text for message in model.calls[call])


def last_heard(model, call=-1):
    return model.calls[call][-1].text


def value(session, code):
    result = session.execute(code)
    assert result.status == "done" and result.cells, result.pending or result.answer
    assert result.cells[0].status == "ok", result.cells[0].error
    return result.cells[0].value


def python(code, *arguments, **options):
    """Another process, with the same home."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], text=True, **options)


def delete_session(id):
    """From another process, while this one has the store open."""
    subprocess.run([sys.executable, "-m", "codeact", "sessions", "delete", id], check=True)


def files_holding(folder, text):
    """Read by another process, since closing a database's file here would drop this one's locks on it."""
    found = subprocess.run(["grep", "-rlaF", text, folder], capture_output=True, text=True)
    assert not found.stderr
    return found.stdout.splitlines()
