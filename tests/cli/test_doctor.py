import json

import pytest

from codeact import Limits
from codeact.cli import doctor
from codeact.runtime.backends.docker.image import image_tag
from tests.mock_ollama import Turn

LOCKED = doctor.ContainerReport(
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


def tried(codeact, status=0):
    checks = json.loads(codeact("doctor", "--json", "-m", "tiny", status=status).stdout)
    return {check["name"]: (check["status"], check["detail"]) for check in checks}


def test_a_model_that_is_named_is_tried(codeact, ollama):
    ollama.capabilities = ["completion", "tools", "thinking"]
    ollama.turns = [
        *(Turn("OK", thinking="Hm."), "1 2 3"),
        *("<code>print(4127 * 3319)</code>", "It is 13,697,513."),
        *("<code>print(37 * 269)</code>", "一共 9953 件。"),
        *(Turn(tool_calls=[("weather", {"city": "Oslo"})]), '{"item": "lamp", "count": 3}'),
    ]
    checks = tried(codeact)
    assert {checks[name][0] for name in ("thinking", "speed", "code", "Chinese", "tool calls", "JSON")} == {
        "ok"
    }
    assert "it thinks" in checks["thinking"][1] and "tokens a second" in checks["speed"][1]


def test_what_a_model_cannot_do_comes_with_settings(codeact, ollama):
    ollama.capabilities = ["completion"]
    ollama.turns = [
        *("OK", "1 2 3", "<code>print(4127 * 3319)</code>", "It is 13697513."),
        *("<code>print(37 * 269)</code>", "It is 9953.", "Three lamps."),
    ]
    checks = tried(codeact)
    assert [name for name in checks if checks[name][0] == "limited"] == ["Chinese", "tool calls", "JSON"]
    assert all(advice in checks["settings"][1] for advice in ("English", "--mode codeact", "--no-critic"))
    ollama.turns = [Turn(status=400, error="no such architecture")]
    assert tried(codeact, status=1)["thinking"][0] == "failed"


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
