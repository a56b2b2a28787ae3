"""The tokens and links in store 3. `eve`'s token has no roles, as store 1 kept it."""

import json

import httpx
import pytest

from codeact.web.tokens import Tokens, digest_of
from tests.web.site import Site

ALL = ["use", "approve", "administer"]
OWN = "the server's own"


@pytest.fixture(autouse=True)
def same_account(monkeypatch):
    monkeypatch.setenv("LOGNAME", "user")


def open_links(site, people):
    return {
        name
        for name, person in people.items()
        if httpx.get(site.url + person["link"], trust_env=False).text == "30\n"
    }


def test_roles_are_written_out_once(people_v3, home):
    file, expected = home / "tokens.json", {"ann": ["use"], "bob": ALL, "eve": ALL}
    with Site(home) as site:
        people = {name: site.holding(people_v3[name]["token"]) for name in expected}
        assert {name: person.get("about")["roles"] for name, person in people.items()} == expected
        assert [row["id"] for row in people["ann"].get("sessions")] == [people_v3["ann"]["session"]]
        assert people["eve"].get("sessions") == site.get("sessions")
        entries = json.loads(file.read_text())
        assert {entry["name"]: entry["roles"] for entry in entries} == expected
        added = {"name": "new", "issued": "2026-01-01T00:00:00Z", "digest": digest_of("t")}
        file.write_text(json.dumps([*entries, added]))
        assert site.holding("t").http.get("sessions").status_code == 401
        Tokens(home).issue("another")
        assert site.holding("t").http.get("sessions").status_code == 401


def test_links_open_until_their_token_ends(people_v3, home):
    tokens = Tokens(home)
    with Site(home, token=people_v3[OWN]["token"]) as site:
        assert open_links(site, people_v3) == {"ann", "bob", "eve", OWN}
        tokens.revoke("ann")
        tokens.rotate("bob")
        assert open_links(site, people_v3) == {"eve", OWN}
        tokens.issue("ann", inherit=True)
        assert open_links(site, people_v3) == {"eve", OWN}
    with Site(home) as site:
        assert open_links(site, people_v3) == {"eve"}
