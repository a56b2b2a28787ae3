"""Roles, owners, another approver, and each person's limits."""

import os

import pytest

from codeact import Policy, RequestError, UsageError
from codeact.web.options import ServerOptions
from codeact.web.server import build_app
from codeact.web.session_manager import SessionManager
from codeact.web.tokens import Tokens
from tests.scripting import DELETE, SALES, scripted
from tests.web.site import until

BODY = {"task": "Sum it", "code": "1", "type": "approve"}
QUERY = {"name": "new.csv", "path": "sales.csv", "force": "true"}


def waiting(person):
    id = person.new()
    person.upload(id, "sales.csv", SALES)
    return id, person.execute(id, DELETE)["pending"]


def test_one_person_reaches_nothing_of_anothers(serve):
    site = serve()
    ann, bob, approver = site.person("ann", "use"), site.person("bob", "use"), site.person("eve", "approve")
    id, request = waiting(ann)
    before, walked = (ann.state(id), ann.get(f"sessions/{id}/audit")), set()
    paths = site.get("openapi.json")["paths"]
    for path, method in [(each, method) for each in paths for method in paths[each]]:
        if "{id}" not in path:
            walked.add(path)
            continue
        is_request = path.startswith("/api/requests")
        for other in (bob,) if is_request else (bob, approver):
            hers, nobodys = (
                other.http.request(method, site.url + path.format(id=given), json=BODY, params=QUERY)
                for given in (request if is_request else id, "nothing")
            )
            assert hers.status_code == nobodys.status_code == 404, (method, path)
            assert hers.text.replace(request, "nothing").replace(id, "nothing") == nobodys.text
    # A new route with no id must be reviewed and added here. Chats, links and MCP have their own tests.
    chat = {"/v1/models", "/v1/models/{name}", "/v1/chat/completions"}
    assert walked == {"/api/about", "/api/sessions", "/api/requests", *chat}
    app = build_app(SessionManager(site.agent, ServerOptions()), None)
    unlisted = {route.path for route in app.routes if hasattr(route, "path")} - set(paths)
    assert unlisted - {"/links/{session}/{secret}/{name}", "/messages/zh.json"} == {
        "/",
        "/static",
        "/mcp",
        "/api/openapi.json",
    }
    assert bob.get("sessions") == approver.get("sessions") == []
    assert bob.get("requests") == {"count": 0, "ids": []}
    assert approver.http.post("sessions").status_code == 403
    assert (ann.state(id), ann.get(f"sessions/{id}/audit")) == before

    assert [row["id"] for row in ann.get("sessions")] == [row["id"] for row in site.get("sessions")] == [id]
    assert ann.get("requests")["ids"] == approver.get("requests")["ids"] == [request]
    approver.post(f"requests/{request}", type="approve")
    until(lambda: ann.state(id)["files"] == [] and ann.state(id)["status"] == "idle")
    hers, his = ann.post(f"sessions/{id}/fork")["id"], site.post(f"sessions/{id}/fork")["id"]
    assert [ann.http.get(f"sessions/{fork}").status_code for fork in (hers, his)] == [200, 404]


def test_a_token_reaches_only_its_own_sessions_by_default(serve, home):
    site = serve()
    with site.agent.session():
        site.new()
    # The server's own token goes by this name too.
    namesake = site.holding(Tokens(home).issue(site.get("about")["name"]))
    site.new()
    assert namesake.get("about")["roles"] == ["use"] and namesake.get("sessions") == []
    assert len(site.get("sessions")) == 3
    with pytest.raises(UsageError, match="use, approve and administer"):
        Tokens(home).issue("bob", ["root"])


def test_the_approver_must_be_someone_else(serve):
    site = serve(agent={"policy": Policy(other_approver=True)})
    ann, bob, eve = (
        site.person("ann", "use", "approve"),
        site.person("bob", "approve"),
        site.person("eve", "approve"),
    )
    id, request = waiting(ann)
    assert "Someone other than ann must approve this." in ann.get(f"requests/{request}")["remarks"]
    refused = ann.http.post(f"requests/{request}", json={"type": "approve"})
    assert refused.status_code == 409 and "someone other than ann" in refused.text
    bob.post(f"requests/{request}", type="edit", text=f"{DELETE}\nprint(1)")
    edited = until(lambda: (pending := ann.state(id)["pending"]) != request and pending)
    for author in (ann, bob):
        assert author.http.post(f"requests/{edited}", json={"type": "approve"}).status_code == 409
    eve.post(f"requests/{edited}", type="approve")
    until(lambda: ann.state(id)["files"] == [])


def test_nor_may_one_approve_or_edit_ones_own_plan():
    agent, _ = scripted(mode="plan", approve_plan=True, policy=Policy(other_approver=True))
    with agent.session() as session:
        request = session.run("Do it", plan=["One step"]).pending
        for decide in (session.approve, lambda id: session.edit(id, "Another step")):
            with pytest.raises(RequestError, match="someone other than"):
                decide(request.id)
        agent.approve(request.id, by="a colleague")


def test_each_person_has_limits_of_their_own(serve):
    site = serve(person_sessions=1, person_bytes="1m")
    ann, bob = site.person("ann", "use"), site.person("bob", "use")
    first, second = ann.new(), ann.new()
    ann.post(f"sessions/{first}/execute", code="import time; time.sleep(200)")
    assert ann.http.post(f"sessions/{second}/execute", json={"code": "1"}).status_code == 429
    assert bob.upload(bob.new(), "a.bin", os.urandom(700_000)).status_code == 201
    ann.post(f"sessions/{first}/stop")
    ann.rested(first)
    assert ann.upload(second, "a.bin", os.urandom(700_000)).status_code == 201
    assert not ann.state(first)["open"]
    refused = ann.upload(first, "b.bin", os.urandom(700_000))
    assert refused.status_code == 507 and "Delete old sessions" in refused.text
    ann.execute(second, "import random; data = random.randbytes(700_000)")
    assert ann.http.post(f"sessions/{second}/execute", json={"code": "1"}).status_code == 507
    assert ann.http.post("sessions").status_code == 507
    ann.http.delete(f"sessions/{second}")
    assert ann.upload(first, "b.bin", os.urandom(700_000)).status_code == 201
    assert site.upload(site.new(), "c.bin", os.urandom(2_000_000)).status_code == 201
