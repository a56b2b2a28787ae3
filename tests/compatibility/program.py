"""The user's program that wrote the `store-v*.tar.xz` files: its cells, tools, jobs and graphs.

The stored data refers to these by their text and their names, so they never change.
"""

import json

from langgraph.graph import START, MessagesState, StateGraph

from codeact import Agent, Job, Limits, run_batch
from codeact.integrations.langchain import python_tool
from codeact.testing import ScriptedModel

SALES = b"region,amount\nnorth,10\nsouth,20\n"
SHORTENED = b"region,amount\nnorth,10\n"
#: A placeholder in the store for the path of the session's folder. A test replaces it with its own path.
FOLDER = "/FOLDER"

READ = "rows = open('sales.csv').read().splitlines(True)\nprint(len(rows))"
WRITE = "with open('sales.csv', 'w') as file:\n    file.writelines(rows[:-1])"
# The analysis does not know that this writes, so the cell runs and is held.
DISGUISED = (
    "import argparse\nwith argparse.FileType('w')('sales.csv') as file:\n    file.writelines(rows[:-1])"
)
MAIL = "number = take_number()\nprint(send('finance', f'Report {number}'))"
VARIABLES = """\
import numpy as np
import pandas as pd
frame = pd.read_csv('sales.csv').assign(day=pd.to_datetime(['2024-01-31', '2024-02-29']), 城市=['北京', '上海'])
large = np.zeros(300_000, dtype='int32')
view = large[10:20]
rate = 3
def scaled(column):
    return int(frame[column].sum()) * rate
class Box:
    size = 5
box = Box()
numbering = take_number
"""
#: A table with a title and a total, which loading leaves out.
UNTIDY = b"March sales,\nregion,amount\nnorth,10\nsouth,20\neast,45\nTotal,75\n"
TOTAL = "print(df.amount.sum())"
EXPORT = "df.head(1).to_csv('sales.csv', index=False)"
# openpyxl drops a workbook's saved results, so the first such cell of a task is sent back to the model.
LOSSY = """\
import openpyxl
book = openpyxl.load_workbook('ledger.xlsx')
book.active['C4'] = {}
book.save('ledger.xlsx')"""


def python(code):
    return f"```python\n{code}\n```"


def as_json(**fields):
    return json.dumps(fields)


#: For each mode, what the model said before the request, and what it says after it.
MODES = {
    "codeact": ([python(READ), python(WRITE)], ["Over."]),
    "react": ([python(READ), python(WRITE)], ["Over."]),
    "plan": (["1. Read\n2. Drop", python(READ), "Read it.", python(WRITE)], ["Did it.", "Over."]),
    "replan": (
        ["1. Read\n2. Drop", python(READ), "Read it.", as_json(steps=["Drop"]), python(WRITE)],
        ["Did it.", as_json(answer="Over.")],
    ),
    "reflect": ([f"{python(READ)}\n{python(WRITE)}"], [as_json(suggestions=[], hazard=False)]),
    "auto": ([as_json(computation=True), python(READ), python(WRITE)], ["Over."]),
}


def agent_saying(*replies, **options):
    model = ScriptedModel(replies)
    return Agent(model, **options), model


def host_tools(calls, number):
    """Two tools, which note their calls in `calls`."""

    def take_number() -> int:
        """The next report's number."""
        calls.append("take_number")
        return number

    def send(to: str, text: str) -> str:
        """Send a message."""
        calls.append(f"send {to} {text}")
        return "sent"

    return [take_number, send]


def run_jobs(agent, sales):
    """The batch's results by their ids."""
    overwrite = "open('sales.csv', 'w').write(str(n))\nresult = n"
    disguised = (
        "import argparse\nwith argparse.FileType('w')('sales.csv') as f:\n    f.write(str(n))\nresult = n"
    )
    finished = "open('made.txt', 'w').write('made')\nresult = take_number()"
    jobs = [
        Job(code=finished, id="finished"),
        Job(code="1 / 0", id="failed"),
        *(Job(code=overwrite, inputs={"n": n}, id=f"rehearsed {n}") for n in (1, 2)),
        *(Job(code=disguised, inputs={"n": n}, id=f"held {n}") for n in (3, 4)),
        Job(task="Drop the last row", inputs={"n": 5}, id="task"),
    ]
    limits = Limits(memory="256m", disk="16m")
    results = run_batch(
        jobs, agent=agent, name="sweep", files=[sales], limits=limits, workers=1, seed=1, progress=False
    )
    return {result.id: result for result in results}


def thread(name):
    return {"configurable": {"thread_id": name}}


def graph_with_agent(agent, checkpointer):
    graph = StateGraph(MessagesState).add_node("analyst", agent.graph).add_edge(START, "analyst")
    return graph.compile(checkpointer=checkpointer)


def graph_with_tool(session, checkpointer):
    """One node that makes three calls, of which the last two ask."""
    tool = python_tool(session)

    def node(state):
        codes = ("rows.append('east,5\\n'); len(rows)", "open('sales.csv', 'w').writelines(rows[:2])", WRITE)
        return {"messages": [tool.invoke(code) for code in codes]}

    return StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(checkpointer=checkpointer)
