"""Cells that try to use more than their limits allow."""

import tracemalloc

import pytest

from codeact import DockerError, ImageError, Limits, Pool, Sandbox, UsageError
from codeact.runtime.backends.docker.enforcement import describe
from codeact.runtime.backends.docker.engine import client

FILL = """
import os
for folder in ('/workspace', '/tmp', '/dev/shm'):
    try:
        with open(f'{folder}/full', 'wb', 0) as file:
            while True: file.write(b'x' * 65536)
    except OSError: pass
    try:
        for n in range(most_files): open(f'{folder}/{n}', 'w').close()
    except OSError: pass
"""


@pytest.mark.parametrize(
    "fields",
    [{"memory": "lots"}, {"memory": "64m"}, {"disk": "2g"}, {"cpus": 0}, {"timeout": -1}, {"ram": "1g"}],
)
def test_limits_that_cannot_work_are_refused(fields):
    with pytest.raises(UsageError, match=next(iter(fields))):
        Limits(**fields)


def test_sizes_are_spelled_as_docker_spells_them():
    assert {Limits(memory=size).memory_bytes for size in ("1.5g", "1536M", "1.5GiB", 3 << 29)} == {3 << 29}
    assert Limits(memory="1g").disk_bytes == 1 << 29


def test_what_docker_cannot_give_is_named(monkeypatch, exists):
    with pytest.raises(ImageError, match="codeact-absent"):
        Sandbox(image="codeact-absent:1")
    with pytest.raises(DockerError, match="no-such-runtime"):
        Sandbox(limits=Limits(runtime="no-such-runtime"))
    create, made = client().api.create_container, {}

    def discarding(*arguments, **options):
        made.update(create(*arguments, **options))
        return {**made, "Warnings": ["Your kernel does not support CPU CFS quota. Quota discarded."]}

    monkeypatch.setattr(client().api, "create_container", discarding)
    with pytest.raises(DockerError, match="CPU CFS quota"):
        Sandbox()
    assert not exists(made["Id"])


def test_long_output_keeps_its_head_its_tail_and_the_count(small):
    cell = small.run("print('head' + 'x' * 1_000_000 + 'tail', end='')")
    assert cell.truncated and cell.stdout.startswith("head") and cell.stdout.endswith("tail")
    assert f"[{1_000_008 - 20 * 1024:,} characters omitted]" in cell.stdout
    assert len(small.run("'y' * 5_000_000").value) < 21_000


@pytest.mark.parametrize("action", ["print('x' * 100_000)", "display({'text/html': 'x' * 10**6}, raw=True)"])
def test_endless_output_takes_bounded_memory(small, action):
    small.run("x = 1")
    tracemalloc.start()
    try:
        cell = small.run(f"while True: {action}", timeout=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert cell.status == "timeout" and peak < 60 << 20
    assert small.run("x").value == "1"


def test_too_many_displays_leave_room_for_the_value(small):
    cell = small.run("for n in range(600): display(n)\n'end'")
    assert (cell.value, cell.truncated, cell.stderr) == ("'end'", True, "[100 displays omitted]\n")


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("while True: os.fork()", "error"),
        ("while True:\n try: os.fork()\n except OSError: pass", "timeout"),
    ],
)
def test_a_fork_bomb_is_ended_and_the_variables_survive(small, code, status):
    small.run("import os; x = 1")
    cell = small.run(code, timeout=3 if status == "timeout" else 60)
    assert (cell.status, cell.restarted) == (status, False)
    assert "limit on processes" in cell.stderr
    after = small.run("x, os.system('true'), sum(name.isdigit() for name in os.listdir('/proc'))")
    assert (after.value, after.stderr) == ("(1, 0, 2)", "")


def test_thread_pools_follow_the_cpu_share(small, value):
    code = "import numpy, threadpoolctl; {pool['num_threads'] for pool in threadpoolctl.threadpool_info()}"
    assert value(small, code) == "{1}"


@pytest.mark.parametrize("pooled", [False, True])
def test_a_new_kernel_fits_beside_a_full_disk_in_the_least_room(pooled, value):
    limits = Limits(memory="256m", disk="160m")
    with pytest.raises(UsageError):
        Limits(memory="256m", disk="161m")
    pool = Pool(1, limits) if pooled else None
    if pool:
        pool.wait()
    with Sandbox(limits=limits, pool=pool) as box:
        if pool:
            pool.close()
        container = box.container_id
        # Podman cannot limit the number of files, so there only the bytes run out.
        most_files, more = (1000, "x") if describe().is_podman else (10**9, "")
        value(box, f"most_files = {most_files}{FILL}")
        assert "disk is full" in box.run(f"open('more', 'wb', 0).write(b'{more}')").error.traceback
        assert box.run("hog = []\nwhile True: hog.append(b'x' * 10**6)").status == "out_of_memory"
        value(box, "x = 1")
        assert box.restore(box.snapshot()) == []
        assert value(box, "import os; x, os.path.getsize('full') >> 20") == "(1, 145)"
        assert box.container_id == container
