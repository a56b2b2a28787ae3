import json

import pytest

from codeact import Limits
from codeact.backends.docker.image import image_tag
from codeact.cli import doctor

LOCKED = doctor.Inside(
    uid=1000,
    capabilities=["00"],
    no_new_privileges=True,
    seccomp=True,
    own_kernel=False,
    interfaces=["lo"],
    writable={"/workspace": "tmpfs"},
    disk=1 << 30,
    memory=2 << 30,
    swap=0,
    has_swap=True,
    cpus=2,
    pids=256,
    open_files=4096,
    environment=["PATH"],
)


def test_all_is_well(codeact):
    checks = {check["name"]: check["status"] for check in json.loads(codeact("doctor", "--json").stdout)}
    assert set(checks.values()) == {"ok"}
    assert {"docker", "image", "network", "capabilities", "memory", "ollama", "model"} <= checks.keys()


def test_each_fault_comes_with_its_fix(codeact, ollama):
    ollama.models = []
    report = codeact("doctor", "--image", "codeact-sandbox:none", "-m", "tiny", status=1).stdout
    assert "`codeact image build`" in report and "`ollama pull tiny`" in report
    assert "skipped lock-down" in report


def test_the_probe_sees_a_container_that_is_less_locked(monkeypatch):
    monkeypatch.setenv("CODEACT_DOCTOR_CANARY", "")
    seen = doctor.inspect_container(Limits(memory="1g", pids=300), None)
    failed = {name for name, holds, _ in doctor.judge(seen, Limits(memory="512m", cpus=0.5)) if not holds}
    assert failed == {"memory", "disk", "cpus", "processes"}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("network", {"interfaces": ["lo", "eth0"]}),
        ("user", {"uid": 0}),
        ("file system", {"writable": {"/": "overlay"}}),
        ("capabilities", {"capabilities": ["00", "a80425fb"]}),
        ("privileges", {"no_new_privileges": False}),
        ("seccomp", {"seccomp": False}),
        ("environment", {"environment": ["CODEACT_DOCTOR_CANARY"]}),
        ("memory", {"memory": None}),
        ("swap", {"swap": 1 << 30}),
        ("open files", {"open_files": -1}),
    ],
)
def test_each_lock_down_can_fail(name, change):
    verdicts = doctor.judge(LOCKED.model_copy(update=change), Limits())
    assert [found for found, holds, _ in verdicts if not holds] == [name]


def test_image_build_prints_the_tag(codeact):
    assert codeact("image", "build").stdout == f"{image_tag()}\n"
