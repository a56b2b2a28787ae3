"""Writes a store with every kind of waiting work, for later releases to open.

Run `python -P -m tests.compatibility.make_store NAME`, with a release's `codeact` first on the path. That writes
NAME.tar.xz. Never regenerate an existing archive: a new format gets a new name.
"""

import base64
import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import httpx
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from codeact import ModelError, Policy
from codeact.web.server import Server
from codeact.web.tokens import Tokens
from tests.compatibility import program
from tests.compatibility.program import DISGUISED, READ, SALES, WRITE, agent_saying, as_json, python, thread
from tests.office_files import ledger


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


def analyses(sales, folder):
    """Work on loaded tables, a workbook, a recipe and a mount. Store 1 has none of these."""
    untidy, workbook, recipe = Path("march.csv"), Path("ledger.xlsx"), Path("export.py")
    untidy.write_bytes(program.UNTIDY)
    workbook.write_bytes(ledger())
    total = python(program.TOTAL), "It is 75."
    with agent_saying(*total, *total, critic=False, attempts=2)[0].session([untidy]) as session:
        assert session.run("What is the total?").confidence == "confirmed"
        yield "table", session.id
    export = python(program.EXPORT), "Over."
    yield "attempts", waiting(sales, *export, attempts=2).session_id
    lossy = [python(program.LOSSY.format(amount)) for amount in (1, 2)]
    yield "workbook", waiting(workbook, *lossy).session_id
    with agent_saying(*export, critic=False)[0].session([sales]) as session:
        session.approve(session.run("Drop the last row").pending.id)
        session.save_recipe(recipe)
    with agent_saying(critic=False)[0].session() as session:
        assert session.replay(recipe, [sales]).pending
        yield "replay", session.id
    count = python("print(len(open('/data/shared/sales.csv').readlines()))"), "There are 2."
    folder.parent.chmod(0o755)
    with agent_saying(*count, critic=False)[0].session(mounts={"shared": folder}) as session:
        assert session.run("Count the lines").cells[0].stdout == "2\n"
        yield "mount", session.id


def chats(home):
    """Each person's token, chat and link. `bob` was given no role, and `eve`'s token is as store 1 kept it."""
    tokens, people = Tokens(home), {}
    issued = {"ann": tokens.issue("ann", ["use"]), "bob": tokens.issue("bob"), "eve": tokens.issue("eve")}
    entries = json.loads((home / "tokens.json").read_text())
    del entries[-1]["roles"]
    (home / "tokens.json").write_text(json.dumps(entries))
    file = {"filename": "sales.csv", "file_data": base64.b64encode(SALES).decode()}
    content = [{"type": "text", "text": "Note the total"}, {"type": "file", "file": file}]
    messages = [{"role": "system", "content": "Amounts are in yuan."}, {"role": "user", "content": content}]
    replies = (
        python("total = int(df.amount.sum())\nprint(total, file=open('total.txt', 'w'), flush=True)"),
        "Noted.",
    )
    agent, _ = agent_saying(*replies * 4, critic=False)
    with Server(agent, port=0, page_attempts=1, link_seconds=100 * 365 * 86400) as server:
        for name, token in {**issued, "the server's own": server.token}.items():
            reply = httpx.post(
                f"{server.url}/v1/chat/completions",
                json={"model": "codeact", "messages": messages},
                headers={"Authorization": f"Bearer {token}"},
                timeout=300,
                trust_env=False,
            ).json()
            text = reply["choices"][0]["message"]["content"]
            people[name] = {
                "token": token,
                "session": reply["codeact"]["session"],
                "messages": [*messages, {"role": "assistant", "content": text}],
                "link": re.search(r"/links/[^)\s]+", text)[0],
            }
    return people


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
        sessions |= analyses(sales, folder)
        batch(sales)
        people = chats(home)
        kept = Path(scratch, "kept")
        shutil.copytree(home / "blobs", kept / "home/blobs")
        shutil.copy(home / "tokens.json", kept / "home")
        (kept / "people.json").write_text(json.dumps(people))
        shutil.copytree(folder, kept / "folder")
        for database in home.glob("*.db"):
            copy_database(database, kept / "home", folder)
        copy_database(Path(scratch, "own-checkpoints.db"), kept, folder)
        (kept / "sessions.json").write_text(json.dumps(sessions))
        shutil.make_archive(str(target), "xztar", kept)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
