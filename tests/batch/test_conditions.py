"""A stored result or approval is reused only while the conditions that it depends on are unchanged."""

import os
import sqlite3
from contextlib import closing

import pytest

from codeact import Agent, Job, Policy
from codeact.testing import ScriptedModel
from tests.batch.common import SMALL, statuses, values

READ = "import glob, time\nresult = sum(int(open(p).read()) for p in glob.glob('/data/d/*')), time.time_ns()"


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "a").write_text("10")
    return folder


def as_an_earlier_release_stored_it(home):
    with closing(sqlite3.connect(home / "codeact.db")) as database, database:
        database.execute("UPDATE jobs SET body = json_remove(body, '$.conditions')")


def test_a_job_runs_again_only_when_its_mount_changed(run, data, home):
    def total():
        return values(run([Job(code=READ)], name="monthly", mounts={"d": data}, limits=SMALL))[0]

    first, before = total(), (data / "a").stat()
    as_an_earlier_release_stored_it(home)
    assert first[0] == 10 and total() == first
    (data / ".DS_Store").touch()
    assert total() == first
    (data / "a").write_text("25")
    os.utime(data / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert total()[0] == 25
    as_an_earlier_release_stored_it(home)
    (data / "b").write_text("1")
    assert total()[0] == 26


def test_an_approval_does_not_cover_a_mounts_new_content(run, data):
    jobs = [Job(code="import subprocess\nresult = subprocess.getoutput('cat /data/d/a')")]
    options = {"mounts": {"d": data}, "limits": SMALL, "policy": Policy(rehearse=False)}
    Agent().approve(run(jobs, **options)[0].pending.id)
    (data / "a").write_text("25")
    (again,) = run(jobs, **options)
    assert again.status == "waiting" and Agent().approvals() == [again.pending]
    Agent().approve(again.pending.id)
    assert values(run(jobs, **options)) == ["25"]


def test_another_model_or_other_instructions_run_the_tasks_again_and_not_the_code(run, home, caplog):
    jobs = [Job(task="Greet me."), Job(code="import time\nresult = time.time_ns()")]

    def greeting(reply, model="small", **options):
        agent = Agent(ScriptedModel([reply], name=model), limits=SMALL, **options)
        task, code = run(jobs, agent=agent, name="greetings")
        stamps.add(code.value)
        return task.answer

    stamps = set()
    assert [greeting("Hello."), greeting("Unused.")] == ["Hello."] * 2
    assert greeting("Hi.", "large") == "Hi." and "this has changed: model." in caplog.text
    as_an_earlier_release_stored_it(home)
    assert greeting("Unused.", "large") == "Hi."
    as_an_earlier_release_stored_it(home)
    assert greeting("Bonjour.", "large", instructions="Speak French.") == "Bonjour."
    assert len(stamps) == 1


def test_a_changed_tool_or_policy_runs_again_only_the_jobs_that_it_decided(run):
    def with_old_rate():
        def rate() -> int:
            return 1

        return rate

    def rate() -> int:
        return 2

    codes = (
        "result = rate()",
        "import time\nresult = time.time_ns()",
        "import os\nresult = os.system('true')",
    )
    jobs, options = [Job(code=code) for code in codes], {"name": "rates", "limits": SMALL}
    old = Agent(ScriptedModel([]), tools=[with_old_rate()], critic=False, policy=Policy(ask="never"))
    new = Agent(ScriptedModel([]), tools=[rate], critic=False, policy=Policy(allow="process"))
    first = run(jobs, agent=old, **options)
    assert statuses(first) == ["ok", "ok", "rejected"]
    assert values(run(jobs, agent=new, **options)) == [2, first[1].value, 0]


def test_a_job_runs_again_in_another_time_zone(run, monkeypatch):
    job, hours = Job(code="import datetime\nresult = datetime.datetime.fromtimestamp(0).hour"), []
    for zone in ("UTC", "Asia/Shanghai"):
        monkeypatch.setenv("CODEACT_TIMEZONE", zone)
        hours += values(run([job], name="hours", limits=SMALL))
    assert hours == [0, 8]
