"""Writes a store in which each kind of work waits, for later releases to open.

Run `python -P -m tests.compatibility.make_store NAME`, with a release's `codeact` first on the path.
That writes NAME.tar.xz. A kept store is never made again: a new format gets a new name.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from codeact import ModelError, Policy
from tests.compatibility import program
from tests.compatibility.program import DISGUISED, READ, SALES, WRITE, agent_saying, as_json, python, thread


def waiting(sales, *replies, **options):
    agent, model = agent_saying(*replies, **{"critic": False, **options})
    result = agent.run("Drop the last row", files=[sales])
    assert result.pending and len(model.calls) == len(replies), result
    return result


def tasks(sales):
    for mode, (replies, _) in program.MODES.items():
        yield mode, waiting(sales, *replies, mode=mode).session_id
    cells = python(READ), python(WRITE)
    verdict = as_json(reason="It drops one row.", verdict="safe")
    yield "reviewed", waiting(sales, *cells, verdict, critic=True).session_id
    yield "unrehearsed", waiting(sales, *cells, policy=Policy(rehearse=False)).session_id
    held = waiting(sales, python(READ), python(DISGUISED))
    assert held.pending.trial.kind == "held"
    yield "held", held.session_id
    decided = waiting(sales, *cells)
    agent_saying()[0].approve(decided.pending.id, by="finance")
    yield "decided", decided.session_id
    yield "plan approval", waiting(sales, "1. Count\n2. Report", mode="plan", approve_plan=True).session_id
    question = 'Action: ask_user\nAction Input: {"question": "Which region?"}'
    yield "question", waiting(sales, question, mode="react").session_id
    tools, policy = program.host_tools([], 7), Policy(ask_tools=["send"])
    for name in ("code with a tool", "tool"):
        result = waiting(sales, python(program.MAIL), tools=tools, policy=policy)
        if name == "tool":
            with agent_saying(tools=tools)[0].open(result.session_id) as session:
                assert session.approve(result.pending.id).pending.kind == "tool"
        yield name, result.session_id
    with agent_saying(python(READ), ModelError("It is down."), critic=False)[0].session([sales]) as session:
        try:
            session.run("Count the rows")
        except ModelError:
            yield "cut short", session.id


def own_code(sales, folder):
    agent, _ = agent_saying(critic=False, tools=program.host_tools([], 7))
    with agent.session([sales]) as session:
        assert session.execute(program.VARIABLES).cells[0].status == "ok"
        session.execute("rate = 4")
        yield "variables", session.id
    folder.mkdir()
    (folder / "sales.csv").write_bytes(SALES)
    (folder / "备注.txt").write_text("草稿", encoding="utf-8")
    with agent_saying(critic=False)[0].session(folder=folder) as session:
        session.execute(f"{READ}\nimport os\nos.mkdir('out')\nopen('out/count.txt', 'w').write('3')")
        session.approve(session.execute(WRITE).pending.id)
        assert session.execute("os.remove('备注.txt')").pending
        yield "folder", session.id


def graphs(sales, saver):
    agent, _ = agent_saying("Hello.", python(READ), python(WRITE), critic=False)
    agent.graph.invoke({"messages": ["Greet the zebra"]}, thread("graph"))
    state = agent.graph.invoke({"messages": ["Drop the last row"], "files": ["sales.csv"]}, thread("graph"))
    assert state["__interrupt__"]
    yield "graph", state["codeact_session"]
    agent, _ = agent_saying(python("import os\nprint(os.system('exit 1'))"), critic=False)
    graph = program.graph_with_agent(agent, saver)
    assert graph.invoke({"messages": ["Run it"]}, thread("graph as a node"))["__interrupt__"]
    yield "graph as a node", agent.approvals()[-1].session_id
    with agent_saying(critic=False)[0].session([sales]) as session:
        session.execute(READ)
        graph, config = program.graph_with_tool(session, saver), thread("tool in a graph")
        graph.invoke({"messages": []}, config)
        assert graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)["__interrupt__"]
        yield "tool in a graph", session.id


def batch(sales):
    agent, _ = agent_saying(python(READ), python(WRITE), critic=False, tools=program.host_tools([], 7))
    results = program.run_jobs(agent, sales)
    assert [result.status for result in results.values()] == ["ok", "error", *["waiting"] * 5]


def copy_database(database, target, folder):
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        if database.name == "codeact.db":
            connection.execute("UPDATE slots SET body = replace(body, ?, ?)", [str(folder), program.FOLDER])
        connection.execute("VACUUM INTO ?", [str(target / database.name)])


def main(target):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        home, sales, folder = (Path(scratch).resolve() / name for name in ("home", "sales.csv", "folder"))
        os.environ.update(CODEACT_HOME=str(home), XDG_CONFIG_HOME=scratch, LOGNAME="user")
        sales.write_bytes(SALES)
        with SqliteSaver.from_conn_string(f"{scratch}/own-checkpoints.db") as saver:
            sessions = dict([*tasks(sales), *own_code(sales, folder), *graphs(sales, saver)])
        batch(sales)
        kept = Path(scratch, "kept")
        shutil.copytree(home / "blobs", kept / "home/blobs")
        shutil.copytree(folder, kept / "folder")
        for database in home.glob("*.db"):
            copy_database(database, kept / "home", folder)
        copy_database(Path(scratch, "own-checkpoints.db"), kept, folder)
        (kept / "sessions.json").write_text(json.dumps(sessions))
        shutil.make_archive(str(target), "xztar", kept)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
