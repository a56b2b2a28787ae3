"""The address rule, as a pure function: nothing here opens a socket."""

import pytest

from codeact import UsageError
from codeact.runtime.network.addresses import AddressRule

pytestmark = pytest.mark.quick

KINDS = {
    "loopback": "127.0.0.1 127.255.0.3 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::",
    "private": "10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 fd12::1 ::ffff:10.0.0.1",
    "link-local": "169.254.169.254 fe80::1 fe80::1%eth0 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe",
    "reserved": "0.0.0.0 :: 100.100.100.200 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 ff02::1 fec0::1 "
    "::127.0.0.1 168.63.129.16 fd00:ec2::254",
}


@pytest.mark.parametrize(("kind", "address"), [(k, a) for k, some in KINDS.items() for a in some.split()])
def test_what_is_not_public_is_refused_and_private_opens_only_its_own(kind, address):
    assert f"a {kind} address" in AddressRule().refusal("files.test", address)
    passes = AddressRule.allowing("private").refusal("files.test", address) is None
    assert passes == (kind in ("loopback", "private"))


@pytest.mark.parametrize("address", ["8.8.8.8", "172.32.0.1", "2606:4700::1111", "64:ff9b::808:808"])
def test_public_addresses_pass(address):
    assert AddressRule().refusal("files.test", address) is None


def test_a_named_host_or_network_opens_nothing_else():
    rule = AddressRule.allowing("NAS.lan, 10.2.0.0/16 数据.test")
    assert rule.refusal("nas.lan.", "192.168.1.5") is None
    assert rule.refusal("xn--vxup8b.test", "192.168.1.5") is None
    assert rule.refusal("other.lan", "10.2.3.4") is None
    assert "CODEACT_DOWNLOAD_ALLOW=sub.nas.lan" in rule.refusal("sub.nas.lan", "192.168.1.5")
    assert rule.refusal("other.lan", "10.3.0.1")


@pytest.mark.parametrize("entry", ["http://nas.lan", "nas.lan:8080", "*", "10.0.0.0/99", ""])
def test_an_entry_that_would_never_match_is_an_error(entry):
    with pytest.raises(UsageError, match="none of these"):
        AddressRule.allowing([entry])
