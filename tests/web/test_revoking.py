"""What stops when a token is revoked, and what the next person with the same name gets."""

import asyncio
import re

import httpx
import pytest

from codeact.web.tokens import Tokens
from tests.scripting import DELETE, SALES, py
from tests.web.site import Site, until
from tests.web.test_mcp import connected

WRITE = "open('pay.txt', 'w').write('secret')"
SLEEP = "import time; time.sleep(1000)"
QUESTION = {"role": "user", "content": "Write it"}


def chat(person, *messages):
    body = {"model": "codeact", "messages": messages}
    return person.http.post(f"{person.url}/v1/chat/completions", json=body).raise_for_status().json()


def link_in(text):
    return re.search(r"/links/[^)\s]+", text)[0]


def link_by_mcp(person):
    async def write():
        async with connected(person) as call:
            return link_in(await call("run_python", code=WRITE))

    return asyncio.run(write())


def opens(site, *links):
    return [httpx.get(site.url + link, trust_env=False).text == "secret" for link in links]


def test_links_end_with_their_token_and_a_name_brings_no_sessions(serve, home):
    site, tokens = serve(py(WRITE), "Written.", "Hello.", page_attempts=1), Tokens(home)
    ann = site.person("ann", "use")
    first = chat(ann, QUESTION)
    said = first["choices"][0]["message"]
    links = link_in(said["content"]), link_by_mcp(ann)
    hers = {row["id"] for row in ann.get("sessions")}
    assert opens(site, *links) == [True, True] and len(hers) == 2
    tokens.revoke("ann")
    assert opens(site, *links) == [False, False]

    stranger = site.person("ann", "use")
    assert stranger.get("sessions") == []
    assert {stranger.http.get(f"sessions/{id}").status_code for id in hers} == {404}
    assert chat(stranger, QUESTION, said, QUESTION)["codeact"]["session"] not in hers
    new_link = link_by_mcp(stranger)
    assert opens(site, *links, new_link) == [False, False, True]
    assert not hers & {row["id"] for row in stranger.get("sessions")}
    assert hers < (everyones := {row["id"] for row in site.get("sessions")})

    tokens.revoke("ann")
    heir = site.holding(tokens.issue("ann", ["use", "approve"], inherit=True))
    rotated = site.holding(tokens.rotate("ann"))
    assert heir.http.get("about").status_code == 401
    assert rotated.get("about")["roles"] == ["use", "approve"]
    assert {row["id"] for row in rotated.get("sessions")} == everyones
    assert opens(site, *links, new_link) == [False, False, False]


def test_a_restart_ends_only_the_links_of_a_token_that_changed(home):
    with Site(home, token="a" * 16) as site:
        links = link_by_mcp(site), link_by_mcp(site.person("ann", "use"))
    with Site(home, token="a" * 16) as site:
        assert opens(site, *links) == [True, True]
    with Site(home) as site:
        assert opens(site, *links) == [False, True]


def test_work_under_way_ends_with_its_token(serve, home):
    site = serve(py(SLEEP), page_attempts=1)
    ann = site.person("ann", "use")
    ann.post(f"sessions/{ann.new()}/execute", code=SLEEP)
    body = {"model": "codeact", "messages": [QUESTION], "stream": True}

    def working():
        return sum(row["working"] for row in site.get("sessions"))

    async def revoke_during_a_call():
        async with connected(ann, mode="legacy") as call:
            calling = asyncio.create_task(call("run_python", code=SLEEP))
            await asyncio.to_thread(until, lambda: working() == 3)
            Tokens(home).revoke("ann")
            await calling

    with ann.http.stream("POST", f"{site.url}/v1/chat/completions", json=body) as stream:
        with pytest.RaisesGroup(Exception, flatten_subgroups=True):
            asyncio.run(revoke_during_a_call())
        assert "This token was revoked." in stream.read().decode().strip().splitlines()[-1]
    until(lambda: working() == 0)


def test_a_waiting_request_ends_with_its_owners_token(serve, home):
    site = serve(py(DELETE), py(WRITE), "Written.")
    ann, eve = site.person("ann", "use"), site.person("eve", "approve")
    id = ann.new()
    ann.upload(id, "sales.csv", SALES)
    ann.post(f"sessions/{id}/run", task="Delete it")
    request = ann.rested(id)["pending"]
    Tokens(home).rotate("ann")
    assert eve.get("requests")["ids"] == [request]

    Tokens(home).revoke("ann")
    assert eve.get("requests")["ids"] == []
    for person in (eve, site):
        assert person.http.post(f"requests/{request}", json={"type": "approve"}).status_code == 409
    state = until(lambda: not (state := site.state(id))["open"] and state)
    assert (state["status"], [file["path"] for file in state["files"]]) == ("unfinished", ["sales.csv"])


def test_an_upload_ends_with_its_token(serve, home):
    site = serve()
    ann = site.person("ann", "use")
    id = ann.new()

    def parts():
        yield b"a,b\n"
        Tokens(home).revoke("ann")
        yield b"1,2\n"

    assert ann.upload(id, "late.csv", parts()).status_code == 401
    assert site.state(id)["files"] == []
