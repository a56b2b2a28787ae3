"""Tokens, Host, Origin and limits. None of this needs a container."""

import pytest

from codeact import Agent, Limits
from codeact.errors import UsageError
from codeact.web.server import Server
from codeact.web.tokens import Tokens
from tests.web.site import Site


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    options = {"allow_hosts": ["analysis.test"], "upload": "1m", "agent": {"limits": Limits(disk="2m")}}
    with Site(tmp_path_factory.mktemp("security"), **options) as site:
        yield site


def test_every_route_needs_a_token(site):
    paths = site.get("openapi.json")["paths"]
    routes = [(method, path.format(id="x", name="x")) for path in paths for method in paths[path]]
    assert ("post", "/api/sessions/x/run") in routes
    for method, path in [*routes, ("get", "/api/openapi.json"), ("post", "/mcp")]:
        for header in ("", "Bearer", "Bearer wrong", f"Basic {site.server.token}"):
            response = site.http.request(method, site.url + path, headers={"Authorization": header})
            assert response.status_code == 401, (path, header)


def test_the_page_is_public_and_has_a_policy(site):
    response = site.http.get(f"{site.url}/", headers={"Authorization": ""})
    assert "<title>codeact</title>" in response.text
    policy = response.headers["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'self';" in policy and "img-src 'self' data:;" in policy
    assert site.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "Analysis.test", "Origin": "https://analysis.test"}, 200),
        ({"Host": "other.test"}, 421),
        ({"Host": "localhost.other.test"}, 421),
        ({"Host": "["}, 421),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://127.0.0.1:9"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(site, headers, status):
    assert site.http.get("about", headers=headers).status_code == status


def test_a_named_token_works_until_it_is_revoked(site):
    tokens, id = Tokens(site.agent.home), site.new()
    token = tokens.issue("财务")
    header = {"Authorization": f"Bearer {token}"}
    assert site.http.get("about", headers=header).json()["name"] == "财务"
    file = site.agent.home / "tokens.json"
    assert token not in file.read_text() and file.stat().st_mode & 0o077 == 0
    with pytest.raises(UsageError, match="already"):
        tokens.issue("财务")
    with site.http.stream("GET", f"sessions/{id}/events", headers=header) as stream:
        tokens.revoke("财务")
        stream.read()
    assert site.http.get("about", headers=header).status_code == 401


@pytest.mark.parametrize("name", ["", " a", "a\nb", "a\u202eb", "x" * 65])
def test_an_approvers_name_is_plain(home, name):
    with pytest.raises(UsageError, match="visible characters"):
        Tokens(home).issue(name)


@pytest.mark.parametrize(
    "name", ["", "..", "../a", "/tmp/a", "a/b", "a\\b", ".codeact", "a\0", "a\n", "x" * 300]
)
def test_an_upload_names_no_path(site, name):
    response = site.upload(site.new(), name, b"x")
    assert response.status_code == 400 and "plain file name" in response.text


def test_uploads_come_back_as_attachments_and_are_replaced_only_on_request(site):
    id, name = site.new(), '销售 "1".html'
    assert site.upload(id, name, b"<b>one</b>").json() == [name]
    assert site.upload(id, name, b"two").status_code == 412
    response = site.http.get(f"sessions/{id}/files", params={"path": name})
    assert (
        response.content == b"<b>one</b>" and response.headers["Content-Type"] == "application/octet-stream"
    )
    assert (
        response.headers["Content-Disposition"]
        == "attachment; filename*=UTF-8''%E9%94%80%E5%94%AE%20%221%22.html"
    )
    site.upload(id, name, b"two", replace=True)
    assert site.http.get(f"sessions/{id}/files", params={"path": name}).content == b"two"
    assert site.http.get(f"sessions/{id}/files", params={"path": "../codeact.db"}).status_code == 404


def test_too_much_is_refused_with_the_limit(site):
    id, half = site.new(), b"x" * 600_000
    for content in (half * 2, iter([half, half])):
        response = site.upload(id, "a.bin", content)
        assert response.status_code == 413 and "limit of 1 MB" in response.text
    assert site.upload(id, "a.bin", half).status_code == 201
    assert "half of its workspace" in site.upload(id, "b.bin", half).text
    assert [file["path"] for file in site.state(id)["files"]] == ["a.bin"]
    response = site.http.post(f"sessions/{id}/run", json={"task": "x" * 1_100_000})
    assert response.status_code == 413 and "1 MB" in response.text


def test_bad_requests_say_why(site):
    id = site.new()
    for path, body, status, words in [
        (f"sessions/{id}/run", {"task": " "}, 400, "empty"),
        (f"sessions/{id}/run", {"task": "a", "mode": "fast"}, 422, "mode"),
        (f"sessions/{id}/undo", {}, 409, "no cell"),
        ("sessions/none/run", {"task": "a"}, 404, "no session"),
        ("requests/none", {"type": "approve"}, 404, "no request"),
    ]:
        response = site.http.post(path, json=body)
        assert (response.status_code, words in response.json()["error"]) == (status, True), response.text
    assert site.state(id)["status"] == "idle"
    assert site.http.delete(f"sessions/{id}").status_code == 204
    assert site.http.get(f"sessions/{id}/events").status_code == 404


def test_a_server_that_cannot_start_says_why(site):
    with pytest.raises(UsageError, match="another --host or --port"):
        Server(Agent(), port=int(site.url.rpartition(":")[2]))
    with pytest.raises(UsageError, match="at least 16"):
        Server(Agent(), port=0, token="short")
