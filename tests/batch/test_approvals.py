"""Jobs pass the gate, and one answer covers the jobs on its card and no others."""

from contextlib import closing
from functools import partial

import pytest

from codeact import Agent, Job, Policy, SessionError, iter_batch, messages
from codeact.agent import store_of
from codeact.store import audit
from codeact.testing import ScriptedModel
from tests.batch.common import SMALL, statuses, values

OVERWRITE = "open('in.txt', 'w').write(str(n))\nresult = n"
DISGUISED = "import sqlite3\nsqlite3.connect('empty.db').execute(f'create table t{n} (a)')\nresult = n"


@pytest.fixture
def run(run, tmp_path):
    (tmp_path / "in.txt").write_text("original")
    (tmp_path / "empty.db").touch()
    yield partial(run, limits=SMALL, files=[tmp_path / "in.txt", tmp_path / "empty.db"])
    assert (tmp_path / "in.txt").read_text() == "original"


def sweep(code, numbers):
    return [Job(code=code, inputs={"n": n, "unit": "kg"}, id=f"job{n}") for n in numbers]


@pytest.mark.parametrize("name", ["sweep", None])
def test_one_card_covers_the_jobs_that_it_counts(run, made, name):
    jobs, agent = [*sweep(OVERWRITE, range(3)), Job(code="result = 'clear'")], Agent()
    first = run(jobs, name=name)
    assert statuses(first) == ["waiting"] * 3 + ["ok"]
    assert len(made) == 2
    (card,) = agent.approvals()
    assert [result.pending for result in first] == [card] * 3 + [None]
    assert card.batch == (name or "(unnamed)")
    for shown in ("3 jobs", "n varies: 0, 1, 2", 'unit = "kg"', "job0 is the one shown", "modified in.txt"):
        assert shown in str(card)
    with pytest.raises(SessionError, match="Run the batch again"):
        agent.open(card.session_id)
    assert [result.pending for result in run(jobs[:3], name=name)] == [card] * 3
    assert len(made) == 2

    agent.approve(card.id, by="ana")
    changed = Job(code=OVERWRITE, inputs={"n": 99, "unit": "kg"}, id="job2")
    second = run([*jobs[:2], changed, *sweep(OVERWRITE, [3])], name=name, policy=Policy(rehearse=False))
    assert statuses(second) == ["ok", "ok", "waiting", "waiting"]
    assert [result.files["in.txt"] for result in second[:2]] == [b"0", b"1"]
    assert [request.id for request in agent.approvals()] == [second[2].pending.id] != [card.id]
    (entry,) = audit.read(store_of(agent).database, f"{card.session_id}/job1")
    assert (entry.event, entry.by, entry.effects[0].path) == ("committed", "ana", "in.txt")
    assert statuses(run(jobs[:1], name=name, policy=Policy(rehearse=False))) == ["ok" if name else "waiting"]
    assert agent.sessions() == []


def test_rewording_the_findings_does_not_ask_again(run, monkeypatch):
    jobs, fill = sweep(OVERWRITE, range(2)), messages.fill
    card = run(jobs, name="reworded")[0].pending
    monkeypatch.setattr(messages, "fill", lambda wording, values: f"Reworded: {fill(wording, values)}")
    assert [result.pending.id for result in run(jobs, name="reworded")] == [card.id] * 2
    Agent().approve(card.id)
    assert values(run(jobs, name="reworded")) == [0, 1]


def test_cards_are_rejected_or_edited_and_opaque_code_needs_identical_inputs(run):
    run, agent = partial(run, name="asks", policy=Policy(rehearse=False)), Agent()
    jobs = [Job(code="exec(text)", inputs={"text": f"result = {n}"}) for n in (1, 1, 2, 3)]
    cards = [result.pending.id for result in run(jobs)]
    assert cards[0] == cards[1]
    assert len(agent.approvals()) == 3
    agent.approve(cards[0])
    agent.reject(cards[2], "Not that one.")
    agent.edit(cards[3], "result = len(text)")
    results = run(jobs)
    assert (statuses(results), values(results)) == (["ok", "ok", "rejected", "ok"], [1, 1, None, 10])
    assert "Not that one." in results[2].error.message
    assert agent.approvals() == []


def test_a_change_that_the_analysis_misses_is_held_and_committed_without_running_again(run, made):
    jobs, agent = sweep(DISGUISED, range(3)), Agent()
    held = run(jobs)
    assert (statuses(held), values(held)) == (["waiting"] * 3, [None] * 3)
    (card,) = agent.approvals()
    assert card.trial.kind == "held"
    agent.approve(card.id)
    results = run(jobs)
    assert values(results) == [0, 1, 2]
    assert b"t2" in results[2].files["empty.db"]
    # One container ran the jobs, and one compared the database for the card.
    assert len(made) == 2


def test_an_approval_covers_only_the_kinds_of_change_on_its_card(run):
    code = "import os\nos.system('true')\nopen(name, 'w').close()"
    jobs = [Job(code=code, inputs={"name": name}) for name in ("new.txt", "in.txt")]
    Agent().approve(run(jobs)[0].pending.id)
    results = run(jobs)
    assert statuses(results) == ["ok", "waiting"]
    assert [(e.path, e.kind) for e in results[1].pending.effects] == [("in.txt", "modified")]


def test_the_policy_decides_without_a_card_and_an_answer_holds_only_on_its_terms(run):
    jobs, agent, unrehearsed = sweep(OVERWRITE, range(2)), Agent(), Policy(rehearse=False)
    assert statuses(run(jobs, policy=Policy(ask="never"))) == ["rejected"] * 2
    agent.approve(run(jobs, policy=unrehearsed)[0].pending.id)
    assert statuses(run(jobs[:1], policy=Policy(deny="overwrite"))) == ["rejected"]
    connected = SMALL.model_copy(update={"network": True})
    assert statuses(run(jobs[1:], policy=unrehearsed, limits=connected)) == ["waiting"]
    assert values(run(jobs, policy=Policy(allow="overwrite"))) == [0, 1]
    assert agent.approvals() == []


def test_each_call_of_a_guarded_tool_is_asked_about_and_made_once(run):
    sent, noted, asked = [], [], []

    def send(to: str) -> str:
        sent.append(to)
        return f"sent to {to}"

    def note(to: str) -> None:
        noted.append(to)

    policy = Policy(ask_tools="send", allow="tool")
    agent = Agent(ScriptedModel([]), tools=[send, note], policy=policy, on_request=asked.append)
    jobs = [Job(code="note(to)\nresult = send(to)", inputs={"to": to}) for to in ("ana", "bo")]
    first = run(jobs, agent=agent, policy=Policy(allow="tool"))
    assert [result.pending.call.arguments for result in first] == [{"to": "ana"}, {"to": "bo"}]
    assert (sent, asked) == ([], agent.approvals())
    agent.approve(first[1].pending.id)
    assert values(run(jobs, agent=agent)) == [None, "sent to bo"]
    assert (sent, noted) == (["bo"], ["ana", "bo"])


def test_a_card_is_reviewed_once_and_shows_while_other_jobs_still_run(made):
    model = ScriptedModel(['{"reason": "It only lists files.", "verdict": "safe"}'])
    agent = Agent(model, limits=SMALL, policy=Policy(rehearse=False))
    jobs = [Job(code="import time\ntime.sleep(100)"), *sweep("import os\nos.system('ls')", range(8))]
    with closing(iter_batch(jobs, agent=agent, workers=3, progress=False)) as results:
        waiting = next(results)
        assert agent.approvals() == [waiting.pending]
    assert "8 jobs" in str(waiting.pending)
    assert (waiting.pending.review.verdict, len(model.calls)) == ("safe", 1)
