"""Engines that cannot lock a container down, or that accept a setting and drop it.

Each is the real engine, with its description of itself or its request for a container altered.
"""

import pytest

from codeact import DockerError, Limits, Sandbox
from codeact.runtime.backends.docker import enforcement, engine
from codeact.runtime.backends.docker.enforcement import require_in_force
from codeact.runtime.backends.docker.engine import client

ROOTLESS = ["name=seccomp,profile=builtin", "name=rootless"]
DOCKER = {"BuildahVersion": None, "MemoryLimit": True, "CpuCfsQuota": True, "PidsLimit": True}


@pytest.fixture(autouse=True)
def new_client(monkeypatch):
    monkeypatch.setattr(engine, "_clients", {})


@pytest.fixture
def claim(monkeypatch):
    real = client().info()
    return lambda **info: monkeypatch.setattr(client().api, "info", lambda: real | info)


@pytest.fixture
def alter(monkeypatch):
    """Changes the host config of each new container. Returns a list of (what was asked for, the id)."""
    create = client().api.create_container

    def alter(**changes):
        made = []

        def altered(*arguments, host_config, **options):
            created = create(*arguments, host_config=host_config | changes, **options)
            made.append((host_config, created["Id"]))
            return created

        monkeypatch.setattr(client().api, "create_container", altered)
        return made

    return alter


@pytest.mark.parametrize(
    ("info", "message"),
    [
        ({"CgroupDriver": "none", "SecurityOptions": ROOTLESS}, "memory, cpus, processes, so.*Delegate="),
        ({"CgroupVersion": "1", "SecurityOptions": ROOTLESS}, "memory, cpus, processes, so.*cgroup v2"),
        (DOCKER | {"CpuCfsQuota": False}, "a limit on cpus, so.*Delegate="),
        (DOCKER | {"MemoryLimit": False}, "a limit on memory, so"),
        (DOCKER | {"PidsLimit": False}, "a limit on processes, so"),
        ({"SecurityOptions": None}, "cannot filter system calls.*seccomp-profile"),
    ],
)
def test_an_engine_that_admits_a_lack_is_refused_until_it_is_mended(claim, alter, info, message):
    made = alter()
    claim(**info)
    with pytest.raises(DockerError, match=message):
        Sandbox()
    assert made == []
    claim()
    assert enforcement.require_lockdown(Limits()).missing_limits() == []


def test_an_engine_is_asked_about_itself_once(monkeypatch):
    asked, info = [], client().api.info
    monkeypatch.setattr(client().api, "info", lambda: asked.append(1) or info())
    for _ in range(2):
        Sandbox().close()
    assert len(asked) == 1


def test_where_the_default_is_no_filter_the_built_in_one_is_asked_for(claim, alter):
    claim(SecurityOptions=["name=seccomp,profile=unconfined"])
    # Docker before 23 does not know the name.
    made = alter(SecurityOpt=["no-new-privileges"])
    Sandbox().close()
    assert "seccomp=builtin" in made[0][0]["SecurityOpt"]


@pytest.mark.parametrize(
    ("dropped", "message"),
    [
        ({"Memory": 0, "MemorySwap": 0}, r"\(memory\).*Delegate="),
        ({"NanoCpus": 0, "CpuQuota": 0, "CpuPeriod": 0}, r"\(cpus\).*Delegate="),
        ({"PidsLimit": -1}, r"\(processes\).*Delegate="),
        ({"SecurityOpt": ["no-new-privileges", "seccomp=unconfined"]}, r"\(seccomp\).*seccomp-profile"),
        ({"SecurityOpt": []}, r"\(privileges\).*daemon\.json"),
        ({"CapDrop": []}, r"\(capabilities\).*daemon\.json"),
    ],
)
def test_a_setting_dropped_in_silence_is_found_inside(alter, exists, dropped, message):
    made = alter(**dropped)
    with pytest.raises(DockerError, match=f"not locked down {message}"):
        Sandbox()
    assert not exists(made[0][1])


def test_another_runtime_on_the_hosts_kernel_is_still_checked(claim, alter):
    claim(DefaultRuntime="youki")
    alter(PidsLimit=-1)
    with pytest.raises(DockerError, match=r"not locked down \(processes\)"):
        Sandbox()


def test_a_kernel_of_its_own_hides_the_limits_but_not_the_user():
    gvisor = {"uid": 1000, "capabilities": ["00"], "no_new_privileges": True, "own_kernel": True}
    gvisor |= {"seccomp": False, "memory": None, "cpus": None, "pids": None}
    require_in_force(gvisor, Limits(runtime="runsc"))
    with pytest.raises(DockerError, match=r"not locked down \(user\)"):
        require_in_force(gvisor | {"uid": 0}, Limits(runtime="runsc"))
