"""`Limits(network=[...])`, against servers on loopback that these tests start."""

import ipaddress
import os
import socket
import subprocess
import sys
import threading

import pytest
from cryptography import x509

from codeact import Agent, Job, Limits, Policy, Sandbox, UsageError, run_batch
from codeact.agent import stored_sessions
from codeact.runtime.backends.allow_list import is_listed, plain_host
from tests.certificates import server_context
from tests.scripting import SALES, heard, py, scripted
from tests.tools.conftest import Site


def listing(site):
    return Limits(network=[site.url.removeprefix("http://")])


@pytest.mark.parametrize(
    ("entry", "host", "port", "listed"),
    [
        ("example.test", "example.test", 443, True),
        ("Example.Test.", "EXAMPLE.test.", 80, True),
        ("example.test", "example.test", 8080, False),
        ("example.test", "a.example.test", 443, False),
        ("example.test:8443", "example.test", 443, False),
        ("*.example.test", "a.b.example.test", 443, True),
        ("*.example.test", "example.test", 443, False),
        ("*.example.test", "badexample.test", 443, False),
        ("*.example.test", "a.example.test.other.test", 443, False),
        ("*.example.test:8443", "a.example.test", 8443, True),
        ("*.0.1", "127.0.0.1", 80, False),
        ("统计.test", "统计.test".encode("idna").decode(), 80, True),
        ("[2001:db8::1]:81", "2001:DB8:0::1", 81, True),
    ],
)
def test_what_an_entry_covers(entry, host, port, listed):
    assert is_listed(Limits(network=[entry]).allowed_hosts, plain_host(host), port) == listed


@pytest.mark.parametrize(
    "entry",
    ["*", "", "https://example.test", "example.test/data", "a*.test", "a.test:0", "a.test:70000", "u@a.test"],
)
def test_a_wrong_entry_is_named(entry):
    with pytest.raises(UsageError, match="is not a host"):
        Limits(network=[entry])


def test_true_and_false_keep_their_meanings():
    assert [Limits(network=given).network for given in (True, False, [], "a.test")] == [
        True,
        False,
        False,
        ("a.test",),
    ]


def test_listed_hosts_just_work_and_no_other(site, value):
    table, large = site.serve("/sales.csv", SALES), os.urandom(3 << 20)
    site.serve("/large", large)

    def echo(handler):
        body = handler.rfile.read(int(handler.headers["content-length"]))
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(b"%d" % (body == large))

    site.pages["/echo"] = echo
    with Site() as other, Sandbox(limits=listing(site)) as box:
        moved = site.serve("/moved", status=302, location=f"{other.url}/x")
        assert value(box, f"import pandas as pd, requests\nint(pd.read_csv({table!r}).amount.sum())") == "30"
        code = f"s = requests.Session()\ns.post('{site.url}/echo', s.get('{site.url}/large').content).text"
        assert value(box, code) == "'1'"
        many = f"list(ThreadPoolExecutor(8).map(lambda _: s.get({table!r}).status_code, range(40)))"
        assert value(box, f"from concurrent.futures import ThreadPoolExecutor\nset({many})") == "{200}"
        program = f"import urllib.request as r; print(r.urlopen({table!r}).status)"
        assert (
            value(box, f"import subprocess\nsubprocess.check_output(['python', '-c', {program!r}])")
            == "b'200\\n'"
        )
        value(box, f"s.get({table!r}, headers={{'Host': 'other.test'}})")
        assert site.requests[-1][1]["Host"] == site.url.removeprefix("http://")

        for url in (f"{other.url}/x", moved, other.url.replace("http", "https"), "http://unlisted.test/"):
            cell = box.run(f"pd.read_csv({url!r})")
            assert "is not on the allow-list" in cell.error.message and "--allow-domain" in cell.text
        other.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.socket.accept()
        assert value(box, "import os\nos.listdir('/sys/class/net')") == "['lo']"


def test_https_is_checked_by_the_cell_itself(site, value, tmp_path):
    context = server_context(tmp_path, x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    with Site() as secure, Sandbox([tmp_path / "ca.pem"], limits=listing(secure)) as box:
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, args=(0.01,), daemon=True).start()
        url = secure.serve("/large", b"x" * 2_000_000).replace("http", "https")
        assert (
            value(box, f"import requests\nlen(requests.get({url!r}, verify='ca.pem').content)") == "2000000"
        )
        assert box.run(f"requests.get({url!r})").error.name == "SSLError"
        secure.shutdown()


def test_a_listed_name_must_not_lead_to_a_private_address(site, monkeypatch, value):
    loopback = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: loopback("127.0.0.1", *a, **k))
    url = site.serve("/x", b"1").replace("127.0.0.1", "data.example.test")
    with Sandbox(limits=Limits(network=[f"*.example.test:{site.server_port}"])) as box:
        assert "is at a loopback address" in box.run(f"import requests\nrequests.get({url!r})").text
        assert not site.requests
        monkeypatch.setenv("CODEACT_DOWNLOAD_ALLOW", "data.example.test")
        assert value(box, f"requests.get({url!r}).text") == "'1'"


def test_bytes_are_capped_and_a_silent_server_can_be_left(site, monkeypatch, value):
    monkeypatch.setenv("CODEACT_DOWNLOAD_SIZE", "1m")
    # With no length, a cut could pass for the end.
    large, small = site.serve("/large", b"1\n" * 2_000_000, content_length=None), site.serve("/small", b"1")
    site.pages["/silent"] = lambda handler: site.over.wait()
    with Sandbox(limits=listing(site)) as box:
        cell = box.run(f"import pandas as pd, requests\npd.read_csv({large!r})")
        assert cell.status == "error" and "more than 1 MB" in cell.text
        cell = box.run(f"requests.get('{site.url}/silent')", timeout=1)
        assert (cell.status, cell.restarted) == ("timeout", False)
        assert value(box, f"requests.get({small!r}).text") == "'1'"


def test_the_users_own_proxy_is_heeded(site, monkeypatch, value):
    def unknown(host, *arguments, loopback=socket.getaddrinfo, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return loopback(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    site.serve("http://data.example.test/x?a=1", b"through")
    with Sandbox(limits=Limits(network=["data.example.test"])) as box:
        fetch = "import requests\nrequests.get('http://data.example.test/x?a=1').text"
        assert "Cannot find the host" in value(box, fetch)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, site.url.replace("//", "//me:s%40fe@"))
        assert value(box, fetch) == "'through'"
        assert site.requests[-1][1]["Proxy-Authorization"] == "Basic bWU6c0BmZQ=="
        assert "The user's proxy answered 501" in box.run("requests.get('https://data.example.test')").text
        assert "s%40fe" not in value(box, "import os\ndict(os.environ)")


def test_a_session_asks_first_tells_the_model_and_audits(site):
    url = site.serve("/sales.csv", SALES)
    read = py(f"import pandas as pd\nprint(pd.read_csv({url!r}).amount.sum())")
    agent, model = scripted(read, py("pd.read_csv('http://unlisted.test/a.csv')"), "30", limits=listing(site))
    with agent.session() as session:
        request = session.run("Sum it").pending
        assert request.trial is None and not site.requests
        result = session.approve(request.id, remember=True)
        assert result.answer == "30" and "Only these hosts can be reached" in heard(model, 0)
        assert "unlisted.test:80 is not on the allow-list" in heard(model)
        made = [(e.event, e.detail.split()[0]) for e in session.audit() if "connected" in e.event]
    assert made == [("connected", site.url), ("not_connected", "unlisted.test:80:")]
    assert stored_sessions(agent).get(session.id).setup.limits == listing(site)


def test_jobs_reach_listed_hosts(site):
    code = f"import requests\nresult = requests.get({site.serve('/x', b'7')!r}).text"
    agent = Agent(limits=listing(site), policy=Policy(allow=["network"]), critic=False)
    results = run_batch([Job(code=code), Job(code=code)], agent=agent, isolation="process", workers=1)
    assert [result.value for result in results] == ["7", "7"]


def test_the_flag(site, tmp_path):
    (tmp_path / "cell.py").write_text(
        f"import requests\nprint(requests.get({site.serve('/x', b'seven')!r}).text)"
    )
    flags = ["--allow-domain", f"a.test,127.0.0.1:{site.server_port}", "--allow", "network"]
    assert b"seven" in subprocess.check_output(
        [sys.executable, "-m", "codeact", "exec", "cell.py", *flags], cwd=tmp_path
    )
