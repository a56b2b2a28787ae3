"""Sessions and the inbox, through the API."""

import json

from codeact import Agent, Job, Policy, run_batch
from codeact.errors import ModelError
from codeact.testing import ScriptedModel
from codeact.web.tokens import Tokens
from tests.web.site import fence, until

# A rehearsal would cost each test another container.
ASKING = Policy(ask="always", rehearse=False)


def test_output_arrives_while_a_cell_runs_and_the_cell_can_be_stopped(serve):
    site = serve(sessions=1)
    id, other = site.new(), site.new()
    site.post(
        f"sessions/{id}/execute", code="import time\nkept = 7\nprint('begun', flush=True)\ntime.sleep(100)"
    )
    for _ in range(2):
        # A client that connects later gets the same events.
        assert any(event == "live" and "'text': 'begun" in str(data) for event, _, data in site.events(id))
    assert site.http.post(f"sessions/{id}/undo").status_code == 409
    full = site.http.post(f"sessions/{other}/execute", json={"code": "1"})
    assert full.status_code == 429 and "--max-sessions" in full.text
    site.post(f"sessions/{id}/stop")
    site.rested(id)
    task, cell, *rest = site.history(id)
    assert cell["status"] == "interrupted"
    assert site.history(id, after=task["position"]) == [cell, *rest]
    # An idle session is closed to make room.
    assert site.upload(other, "a.txt", b"a").status_code == 201
    assert not site.state(id)["open"]


def test_an_idle_session_is_closed_and_comes_back(serve):
    site = serve(idle=0.1)
    id = site.new()
    site.execute(id, "kept = 41")
    until(lambda: not site.state(id)["open"])
    site.agent.open(id).close()
    site.execute(id, "print(kept + 1)")
    assert site.answer(id) == "42"
    cells = json.loads(site.http.get(f"sessions/{id}/notebook").text)["cells"]
    assert [cell["source"] for cell in cells] == [["kept = 41"], ["print(kept + 1)"]]


def test_an_idle_session_keeps_a_variable_that_cannot_be_saved(serve):
    site = serve(idle=0.1)
    id, other = site.new(), site.new()
    site.execute(id, "numbers = (n for n in [41])")
    site.execute(other, "1")
    until(lambda: not site.state(other)["open"])
    site.execute(id, "print(next(numbers))")
    assert site.answer(id) == "41"


def test_a_failed_task_says_why_and_can_go_on(serve):
    site = serve(ModelError("The model is away."), "Hello.")
    id = site.new()
    site.post(f"sessions/{id}/run", task="Greet me")
    state = site.rested(id)
    assert (state["status"], state["error"]) == ("unfinished", "The model is away.")
    assert site.post(f"sessions/{id}/resume")["outcome"] == "continuing"
    assert (site.rested(id)["error"], site.answer(id)) == (None, "Hello.")


def test_decisions_count_once_under_their_name_wherever_they_are_made(serve, home):
    site = serve(agent={"policy": ASKING})
    id, header = site.new(), {"Authorization": f"Bearer {Tokens(home).issue('finance', ['administer'])}"}
    first = site.execute(id, "print(1)")["pending"]
    assert site.get("requests") == {"count": 1, "ids": [first]}
    site.http.post(f"requests/{first}", json={"type": "approve"}, headers=header).raise_for_status()
    again = site.http.post(f"requests/{first}", json={"type": "reject"})
    assert again.status_code == 409 and "already approved by finance" in again.text
    until(lambda: site.state(id)["status"] == "idle")
    site.http.post(f"sessions/{id}/undo", headers=header).raise_for_status()
    named = [entry["event"] for entry in site.get(f"sessions/{id}/audit") if entry["by"] == "finance"]
    assert named == ["decided", "committed", "undone"]

    Agent().approve(site.execute(id, "print(2)")["pending"])
    until(lambda: site.state(id)["status"] == "idle")
    assert site.answer(id) == "2"


def test_a_session_made_elsewhere_keeps_its_policy_and_folder_and_is_handed_back(serve, tmp_path):
    (tmp_path / "a.txt").write_text("old")
    site, owner = serve(agent={"policy": Policy(allow=["delete"])}), Agent(critic=False, policy=ASKING)
    with owner.session(folder=tmp_path) as session:
        request = session.execute("open('b.txt', 'w').write('new')").pending
    decided = site.post(f"requests/{request.id}", type="approve")
    assert (decided["outcome"], decided["card"]["folder"]) == ("continuing", str(tmp_path.resolve()))
    until(lambda: not site.state(session.id)["open"])
    assert (tmp_path / "b.txt").read_text() == "new"
    assert site.execute(session.id, "import os; os.remove('a.txt')")["status"] == "waiting"


def test_a_decision_is_only_recorded_where_the_server_cannot_go_on(serve):
    site = serve()
    owner = Agent(ScriptedModel([fence("1"), fence("2"), "No."]), critic=False, policy=ASKING)
    with owner.session() as session:
        first = session.run("Try").pending
        assert site.post(f"requests/{first.id}", type="reject")["outcome"] == "elsewhere"
        second = session.wait().pending
    decided = site.post(f"requests/{second.id}", type="reject")
    assert (decided["outcome"], decided["detail"], site.model.calls) == ("missing", "model", [])
    with owner.open(session.id) as session:
        assert session.wait().answer == "No."


def test_a_batchs_requests_are_in_the_inbox(serve):
    site, jobs = serve(), [Job(code="result = 1"), Job(code="result = 2")]

    def statuses():
        return [r.status for r in run_batch(jobs, name="pair", policy=ASKING, workers=1, progress=False)]

    assert statuses() == ["waiting", "waiting"]
    cards = {
        card["code"]: card for card in (site.get(f"requests/{id}") for id in site.get("requests")["ids"])
    }
    assert [(card["batch"], card["state"]) for card in cards.values()] == [("pair", "waiting")] * 2
    for job, answer in zip(jobs, ("approve", "reject"), strict=True):
        assert site.post(f"requests/{cards[job.code]['id']}", type=answer)["outcome"] == "batch"
    assert statuses() == ["ok", "rejected"]
