"""Downloads, from a server that each test starts."""

import gzip
import io
import socket
import tempfile
import time
from urllib.parse import quote

import pytest
from cryptography import x509

from codeact import Agent, FileError, Policy, UsageError
from codeact.tools import download, downloader
from codeact.tools.fetching import MAX_REDIRECTS, Fetch, file_name
from tests.certificates import server_context


def fetched(url, **rules):
    delivery = downloader(**{"allow": ["127.0.0.1"], **rules})(url)
    try:
        return {name: source.read_bytes() for name, source in delivery.files.items()}
    finally:
        delivery.cleanup()


@pytest.mark.parametrize(
    ("path", "disposition", "name"),
    [
        (b"/a/data.csv?as=x/y.exe", b"", "data.csv"),
        (quote("/销售.csv").encode(), b"", "销售.csv"),
        (quote("/销售.csv", encoding="gbk").encode(), b"", "销售.csv"),
        (b"/get", b"attachment; filename=a.csv; filename*=UTF-8''%E9%94%80%E5%94%AE.csv", "销售.csv"),
        (b"/get", b"attachment; filename*=nonsense''x; filename=a.csv", "a.csv"),
        (b"/get", 'attachment; filename="销售; 三月.xlsx"'.encode(), "销售; 三月.xlsx"),
        (b"/get", "attachment;FileName=销售.xls".encode("gbk"), "销售.xls"),
        (b"/get", b"filename=%E9%94%80%E5%94%AE.csv", "销售.csv"),
        (b"/get", b'attachment; filename="../../.codeact/packages/x.py"', "x.py"),
        (b"/get", b'attachment; filename="C:\\Users\\a.csv"', "a.csv"),
        (b"/.env", b"", "env"),
        (b"/a%2F..%2F%E2%80%8B.codeact", b"", "codeact"),
        (b"/a.csv", b'attachment; filename=".."', "a.csv"),
        (b"/a%00%1B%E2%80%AEb:c.csv.", b"", "ab_c.csv"),
        (b"/nul.txt", b"", "_nul.txt"),
        (b"/", b"", "download"),
        (quote(f"/{'表' * 300}.csv").encode(), b"", f"{'表' * 65}.csv"),
    ],
)
def test_names_are_readable_and_harmless(path, disposition, name):
    assert file_name(path, disposition) == name


def test_the_name_comes_from_the_last_hop(site):
    header = "attachment; filename=销售.csv".encode("gbk").decode("latin-1")
    site.serve("/files/7", b"a,b", content_disposition=header)
    assert fetched(site.serve("/go", status=302, location="files/7")) == {"销售.csv": b"a,b"}
    assert fetched(site.serve("/export", b"a", content_type="text/csv; charset=gbk")) == {"export.csv": b"a"}


def test_each_hop_is_put_to_the_rule_and_connects_where_the_name_was_first_found(site, monkeypatch):
    real, lookups, checked, port = socket.getaddrinfo, [], [], site.server_port

    def look_up(host, *arguments, **options):
        lookups.append(host)
        return real("127.0.0.1", *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    site.serve("/a", status=301, location=f"http://second.test:{port}/b.csv")
    site.serve("/b.csv", b"1")
    fetch = Fetch(lambda *hop: checked.append(hop), 100, time.monotonic() + 60)
    assert fetch.into(io.BytesIO(), f"http://first.test:{port}/a") == "b.csv"
    assert checked == [("first.test", "127.0.0.1"), ("second.test", "127.0.0.1")]
    assert lookups == ["first.test", "127.0.0.1", "second.test", "127.0.0.1"]
    assert [headers["host"] for _, headers in site.requests] == [f"first.test:{port}", f"second.test:{port}"]


def test_the_certificate_must_be_for_the_name_not_the_address(site, monkeypatch, tmp_path):
    context, real = server_context(tmp_path, x509.DNSName("files.test")), socket.getaddrinfo
    site.socket = context.wrap_socket(site.socket, server_side=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **more: real("127.0.0.1", *rest, **more))
    site.serve("/a.csv", b"1")
    assert fetched(f"https://files.test:{site.server_port}/a.csv") == {"a.csv": b"1"}
    with pytest.raises(FileError, match="Hostname mismatch"):
        fetched(f"https://other.test:{site.server_port}/a.csv")


def test_no_credentials_go_along(site, monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("HTTP_PROXY", site.url.replace("//", "//me:secret@"))
    site.serve("/b", b"1")
    fetched(site.serve("/a", status=302, location="/b", set_cookie="id=secret"))
    assert [path for path, _ in site.requests] == ["/a", "/b"]
    sent = {name.lower() for _, headers in site.requests for name in headers}
    assert sent == {"host", "user-agent", "accept", "accept-encoding"}
    with pytest.raises(UsageError, match="password"):
        fetched(site.url.replace("//", "//me:secret@"))


def test_the_cap_holds_however_the_size_is_told(site, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    body = bytes(3 << 20)
    packed = gzip.compress(body)
    for url in [
        site.serve("/told", body),
        site.serve("/untold", body, **{"content-length": None}),
        site.serve("/packed", packed, content_encoding="gzip"),
    ]:
        assert list(fetched(url, size="3m").values()) == [body]
        with pytest.raises(FileError, match="larger than"):
            fetched(url, size=len(body) - 1)
    assert fetched(site.serve("/a.gz", packed, content_encoding="gzip")) == {"a.gz": packed}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nSlow: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_a_trickle_meets_the_deadline(site, start):
    def trickle(handler):
        handler.wfile.write(start)
        while not site.over.wait(0.02):
            handler.wfile.write(b"x")

    site.pages["/slow"] = trickle
    with pytest.raises(FileError, match=r"more than 0\.3 seconds"):
        fetched(f"{site.url}/slow", seconds=0.3)


def test_failures_name_their_cause(site):
    with pytest.raises(FileError, match="redirects more than"):
        fetched(site.serve("/loop", status=307, location="/loop"))
    assert len(site.requests) == MAX_REDIRECTS + 1
    for url, kind, cause in [
        (f"{site.url}/absent", FileError, "404 Not Found"),
        (site.serve("/cut", b"ab", content_length=9), FileError, "without sending complete"),
        (site.serve("/bad", gzip.compress(b"ab")[:-6], content_encoding="gzip"), FileError, "damaged"),
        (site.serve("/out", status=302, location=site.url.replace("http", "ftp")), UsageError, "Only http"),
        ("sales.csv", UsageError, "Only http"),
        ("http://[x", UsageError, "URL"),
    ]:
        with pytest.raises(kind, match=cause):
            fetched(url)
    with pytest.raises(UsageError, match="not a size"):
        downloader(size="big")


def test_in_a_session_it_asks_first_and_an_input_is_guarded(site, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEACT_DOWNLOAD_ALLOW", "nas.lan,127.0.0.1")
    monkeypatch.setenv("CODEACT_DOWNLOAD_SIZE", "1k")
    (tmp_path / "mine.txt").write_text("mine\n")
    url = site.serve("/get", b"theirs\n", content_disposition="attachment; filename=mine.txt")
    policy = Policy(allow=["network", "tool"], rehearse=False)
    with Agent(tools=[download], critic=False, policy=policy).session(folder=tmp_path) as session:
        call = session.execute(f"print(open(download({url!r})).read())").pending
        assert (call.kind, call.call.arguments, site.requests) == ("tool", {"url": url}, [])
        held = session.approve(call.id).pending
        assert [(effect.path, effect.kind) for effect in held.effects] == [("mine.txt", "modified")]
        assert (tmp_path / "mine.txt").read_text() == "mine\n"
        assert session.approve(held.id).answer == "theirs"
        assert ((tmp_path / "mine.txt").read_text(), len(site.requests)) == ("theirs\n", 1)
        call = session.execute(f"download({site.serve('/big', bytes(2000))!r})").pending
        assert "larger than 1 KB" in session.approve(call.id).answer
