"""A person whose storage is full cannot run code by any route, but can still free up space."""

import asyncio

import openai
import pytest

from tests.scripting import DELETE, SALES, py
from tests.web.site import until
from tests.web.test_chat import Chat
from tests.web.test_mcp import connected, yes

FILL = "import random; open('big.bin', 'wb').write(random.randbytes(1_500_000))"
MARK = "open('ran.txt', 'w').write('ran')"
USED_UP = "ann has used that up"


def filled(person):
    id = person.new()
    person.execute(id, FILL)
    return id


def waiting(person):
    id = person.new()
    person.upload(id, "sales.csv", SALES)
    return id, person.execute(id, DELETE)["pending"]


def paths(person, id):
    return [file["path"] for file in person.state(id)["files"]]


def test_every_route_that_leads_to_code_refuses(serve):
    site = serve(person_bytes="1m")
    ann, approver = site.person("ann", "use"), site.person("eve", "approve")
    (asking, request), (decided_elsewhere, other_request) = waiting(ann), waiting(ann)
    full = filled(ann)
    body = {"task": "Go", "code": MARK, "model": "codeact", "messages": [{"role": "user", "content": "Go"}]}
    statuses = {
        path: ann.http.request(
            method, site.url + path.format(id=full), json=body, params={"name": "new.csv"}
        ).status_code
        for path, methods in site.get("openapi.json")["paths"].items()
        for method in methods
        if method in ("post", "put") and not path.endswith(("/requests/{id}", "/undo"))
    }
    allowed = {path.rpartition("/")[2] for path, status in statuses.items() if status != 507}
    assert allowed == {"stop", "keep-answer"} and len(statuses) >= 10
    for person in (ann, approver):
        for answer in ("approve", "edit", "respond"):
            refused = person.http.post(f"requests/{request}", json={"type": answer, "text": MARK})
            assert refused.status_code == 507 and USED_UP in refused.text
    site.agent.edit(other_request, MARK)
    assert USED_UP in until(lambda: ann.state(decided_elsewhere)["error"])
    assert paths(ann, decided_elsewhere) == ["sales.csv"] and paths(ann, full) == ["big.bin"]

    ann.post(f"requests/{request}", type="reject")
    assert ann.rested(asking)["status"] == "idle"
    assert len(ann.http.get(f"sessions/{full}/files", params={"path": "big.bin"}).content) == 1_500_000
    assert ann.http.delete(f"sessions/{full}").status_code == 204
    ann.post(f"sessions/{decided_elsewhere}/resume")
    until(lambda: "ran.txt" in paths(ann, decided_elsewhere))


def test_a_task_stops_before_its_next_cell_and_goes_on_when_there_is_room(serve):
    half = FILL.replace("1_500_000", "600_000")
    site = serve(py(half), py(MARK), "Done.", person_bytes="1m")
    ann = site.person("ann", "use")
    old, id = ann.new(), ann.new()
    ann.execute(old, half)
    ann.post(f"sessions/{id}/run", task="Go")
    assert USED_UP in ann.rested(id)["error"] and paths(ann, id) == ["big.bin"]
    ann.http.delete(f"sessions/{old}")
    ann.post(f"sessions/{id}/resume")
    assert ann.rested(id)["status"] == "idle" and paths(ann, id) == ["big.bin", "ran.txt"]


def test_rejecting_the_cell_that_used_it_up_makes_room(serve):
    ann = serve(person_bytes="1m").person("ann", "use")
    id = ann.new()
    ann.upload(id, "sales.csv", SALES)
    request = ann.execute(id, f"{FILL}\n{DELETE}")["pending"]
    assert ann.http.post("sessions").status_code == 507
    ann.post(f"requests/{request}", type="reject")
    until(lambda: ann.http.post("sessions").status_code == 201)


def test_regenerating_a_chat_message_leaves_no_fork(serve):
    ann = serve(person_bytes="1m", page_attempts=1).person("ann", "use")
    chat = Chat(ann)
    for question in ("First", "Second"):
        chat.say(question, "Hello.")
    full = filled(ann)
    with pytest.raises(openai.APIStatusError, match=USED_UP):
        chat.back_to(2).say("Second")
    assert {row["id"] for row in chat.site.get("sessions")} == {chat.session, full}
    assert len(ann.agent.sessions()) == 2


def test_mcp_tools_that_run_code_refuse_and_the_others_work(serve, folder):
    ann = serve(person_bytes="1m", chat_folder=folder).person("ann", "use")

    async def talk():
        async with connected(ann) as call, connected(ann, elicitation_callback=yes) as approving:
            assert "waits for the user" in await call("run_python", code=DELETE)
            filled(ann)
            assert USED_UP in await approving("resume")
            assert "withdrawn" in await call("withdraw")
            assert USED_UP in await call("run_python", code=MARK)
            assert USED_UP in await call("write_file", path="ran.txt", content="ran")
            assert USED_UP in await call("ask", question="Go")
            assert "north" in await call("read_file", path="sales.csv")
            assert "ran.txt" not in await call("list_files")

    asyncio.run(talk())
