"""Users' own briefings, checks and tools."""

import runpy
from pathlib import Path

import pytest
from pydantic import BaseModel

from codeact import (
    Accept,
    Agent,
    Budget,
    Extension,
    Figure,
    Job,
    Policy,
    SendBack,
    SessionError,
    StopTask,
    UsageError,
    run_batch,
)
from codeact.testing import ScriptedModel
from tests.modes.scripts import MODES, as_json, critique, heard, last_heard, python, script
from tests.scripting import DELETE, scripted
from tests.web.site import Site, until

REASON = "Leave out the secret."


class Scripted(Extension):
    """Sends back any answer with "secret" in it, unless a test sets `check`."""

    def __init__(self):
        self.check, self.seen = None, []

    def brief(self, task):
        return "The year begins in April."

    def after_cell(self, task, cell):
        self.seen.append(cell.code)
        return "Amounts are net."

    def before_answer(self, task, answer):
        self.seen.append(answer)
        if self.check:
            return self.check(task, answer)
        return SendBack(reason=REASON) if "secret" in answer else None


@pytest.fixture(scope="module")
def module_session(opened):
    extension = Scripted()
    return *opened(extensions=[extension], budget=Budget(steps=6)), extension


@pytest.fixture
def shared(module_session):
    _, session, extension = module_session
    session.mode, extension.check, extension.seen = "codeact", None, []
    return module_session


@pytest.mark.parametrize("mode", MODES)
def test_an_answer_is_sent_back_in_every_mode(shared, mode):
    model, session, extension = shared
    replies = {
        "codeact": ["A secret.", "Fine."],
        "react": ["A secret.", "Fine."],
        "plan": ["1. Do it", "A step's secret.", "A secret.", "Fine."],
        "replan": ["1. Do it", "A step's secret.", as_json(answer="A secret."), "Fine."],
        "reflect": ["A secret.", critique(), "Fine.", critique()],
        "auto": [as_json(computation=True), "A secret.", "Fine."],
    }[mode]
    script(model, *replies)
    session.mode = mode
    result = session.run("Say something")
    assert (result.status, result.answer) == ("done", "Fine.")
    assert extension.seen == ["A secret.", "Fine."]
    corrected = heard(model, replies.index("Fine.")).rpartition("Say something")
    assert REASON in corrected[2] and corrected[0].endswith("The year begins in April.\n\n")


@pytest.mark.parametrize(("answers", "reason"), [(range(6), "steps"), ([0] * 3, "stall")])
def test_the_budget_ends_it_and_the_refused_answer_is_withheld(shared, answers, reason):
    model, session, _ = shared
    script(model, *(f"The secret is {'abcdef'[n]}." for n in answers))
    result = session.run("Say something")
    assert (result.status, result.stop_reason, result.answer) == ("stopped", reason, None)


@pytest.mark.parametrize(
    ("check", "note"),
    [
        (lambda *_: StopTask(reason="Not for you."), "Not for you."),
        (lambda *_: 1 / 0, "Scripted failed in before_answer, so the task was stopped. ZeroDivisionError"),
        (lambda *_: False, "type bool, but may return only Accept, SendBack, StopTask, None"),
    ],
)
def test_a_check_that_stops_or_fails_gives_no_answer(shared, check, note):
    model, session, extension = shared
    extension.check = check
    script(model, "Hello.")
    result = session.run("Greet me")
    assert (result.status, result.stop_reason, result.answer) == ("stopped", "extension", None)
    assert note in result.notes[-1]


def test_a_check_sees_the_corrected_answer_and_may_change_it(shared):
    model, session, extension = shared
    extension.check = lambda task, answer: Accept(answer=f"{answer} Checked.", notes=[task.cells()[0].stdout])
    script(model, python("print(2469.12 / 2)"), "It is 1234.57.")
    result = session.run("Halve it")
    assert "Output:\n1234.56\nAmounts are net.\n" in last_heard(model)
    assert result.answer == "It is 1234.56. Checked." and result.notes[-1] == "1234.56\n"
    assert [(figure.text, figure.cell) for figure in result.figures] == [("1234.56", 0)]


def test_answers_that_the_model_cannot_correct_are_checked_too(shared):
    class Word(BaseModel):
        word: str

    model, session, _ = shared
    script(model, "No JSON.", as_json(word="secret"))
    result = session.run("Say a word", output=Word)
    assert (result.stop_reason, result.value, result.answer) == ("extension", None, None)
    script(model, *[python("print('secret'.lower(), 6 * 7)")] * 3)
    result = session.run("Calculate it")
    assert (result.stop_reason, result.answer) == ("extension", None) and REASON in result.notes[-1]


def test_attempts_and_forks_are_checked(shared):
    model, session, extension = shared
    cell = python("print(6 * 7)")
    script(model, cell, "The secret is 42.", "It is 42.", cell, "It is 42.")
    result = session.run("Calculate it", attempts=2)
    assert (result.answer, result.confidence) == ("It is 42.", "confirmed")
    extension.check = lambda *_: StopTask(reason="No.")
    script(model, "Hello.")
    with session.fork() as fork:
        assert fork.run("Greet me", attempts=2).notes == ["No."]


def test_a_reopened_session_needs_its_extension_and_repeats_no_hook(folder):
    def rate() -> float:
        """The exchange rate."""
        return 1.5

    extension = Scripted()
    extension.tools = [rate]
    replies = python("print(rate())"), "A secret.", python(DELETE), "Fine."
    agent, model = scripted(*replies, extensions=[extension])
    with agent.session(folder=folder) as session:
        request = session.run("Tidy up").pending
    assert "Output:\n1.5" in heard(model, 1) and (folder / "sales.csv").exists()
    with Agent(model, tools=[rate]).open(session.id) as bare:
        assert bare.missing == ["extension Scripted"]
        with pytest.raises(SessionError, match="extension Scripted"):
            bare.approve(request.id)
    # Without its checkpoints, the task starts again from the top.
    session._parts.store.checkpoints.delete_thread(session.id)
    with agent.open(session.id) as session:
        assert session.wait(0).answer == "Fine."
    assert extension.seen == ["print(rate())", "A secret.", DELETE, "Fine."]
    with Agent(model).open(session.id) as bare, pytest.raises(SessionError, match="extension Scripted"):
        bare.run("Say something")


def test_an_extensions_tool_asks_like_any_other():
    sent = []

    def send(text: str) -> None:
        sent.append(text)

    class Sender(Extension):
        tools = (send,)

    agent, _ = scripted(extensions=[Sender()], policy=Policy(ask_tools=["send"]))
    with agent.session() as session:
        assert session.execute("send('hi')").pending.call.name == "send" and sent == []
    with pytest.raises(UsageError, match="Two tools are named 'send'"):
        Agent(tools=[send], extensions=[Sender()])


@pytest.mark.quick
@pytest.mark.parametrize("given", [Scripted(), [Scripted], "text", [Scripted(), Scripted()]])
def test_bad_extensions_are_refused(given):
    with pytest.raises(UsageError, match="extensions"):
        Agent(extensions=given)


def test_a_batch_runs_its_tasks_again_for_a_new_check():
    def answers(*replies, **options):
        agent, _ = scripted(*replies, **options)
        return [result.answer for result in run_batch([Job(task="Say something")], agent=agent, name="b")]

    assert answers("A secret.") == ["A secret."]
    assert answers("A secret.", "Fine.", extensions=[Scripted()]) == ["Fine."]
    assert answers(extensions=[Scripted()]) == ["Fine."]


def test_the_servers_sessions_are_checked(home):
    extension = Scripted()
    with Site(home, ["A secret.", "Fine."], agent={"extensions": [extension]}) as site:
        id = site.new()
        site.post(f"sessions/{id}/run", task="Say something")
        until(lambda: extension.seen == ["A secret.", "Fine."])
    assert REASON in last_heard(site.model)


def test_the_example(capsys):
    main = runpy.run_path(str(Path(__file__).parents[2] / "examples/company_check.py"))["main"]
    model = ScriptedModel([python("print(df.amount[:2].sum())"), "It is 111.5.", "It is 111.5 EUR."])
    main(model)
    assert "All amounts are in EUR." in heard(model, 0) and "Company policy" in last_heard(model)
    assert capsys.readouterr().out == "It is 111.5 EUR.\n"


def test_a_stopped_fallback_answer_stays_stopped_after_a_crash():
    class Refusing(Extension):
        def fallback_answer(self, task):
            return "A secret."

        def before_answer(self, task, answer):
            return StopTask(reason=REASON)

    def crash(event):
        if event.type == "note" and event.text == REASON:
            raise RuntimeError("The process ends here.")

    agent, _ = scripted(python("print(1)"), extensions=[Refusing()], budget=Budget(steps=1))
    with agent.session() as session:
        with pytest.raises(RuntimeError), session.listening(crash):
            session.run("Tell me")
        result = session.wait(0)
    assert (result.status, result.answer) == ("stopped", None)


def test_news_does_not_make_an_answer_a_guess_and_given_sources_are_kept():
    class Calendar(Extension):
        def before_task(self, task):
            return "It is week 12."

        def before_answer(self, task, answer):
            return Accept(figures=[Figure(text="12", source="question")])

    result = scripted("Week 12.", extensions=[Calendar()])[0].run("Which week is it?")
    assert (result.answer, result.ungrounded) == ("Week 12.", [])


def test_only_opening_a_session_does_not_bind_it_to_an_extension():
    with Agent().session() as session:
        pass
    Agent(extensions=[Scripted()]).open(session.id).close()
    with Agent().open(session.id) as session:
        assert session.missing == []


def test_a_draft_that_was_sent_back_in_an_attempt_stays_sent_back():
    class OnlyOnce(Extension):
        objected = False

        def before_answer(self, task, answer):
            first, self.objected = not self.objected, True
            return SendBack(reason=REASON) if first else None

    agent, _ = scripted("A secret.", "Fine.", extensions=[OnlyOnce()], attempts=2)
    assert agent.run("Say something").answer == "Fine."


def test_a_job_whose_answers_are_all_sent_back_says_why():
    agent, _ = scripted("A secret.", "Another secret.", extensions=[Scripted()], budget=Budget(steps=2))
    (result,) = run_batch([Job(task="Say something")], agent=agent, workers=1, progress=False)
    assert (result.status, result.answer) == ("stopped", None)
    assert f"The extension Scripted did not accept the model's last answer. {REASON}" in result.error.message


def test_a_hook_that_would_never_run_is_refused():
    class Misspelled(Extension):
        def before_anwser(self, task, answer): ...

    class Asynchronous(Extension):
        async def before_answer(self, task, answer): ...

    for extension, problem in ((Misspelled(), "Did you mean before_answer"), (Asynchronous(), "is async")):
        with pytest.raises(UsageError, match=problem):
            Agent(extensions=[extension])
