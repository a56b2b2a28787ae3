import asyncio
import threading

import pytest

from codeact import Agent, UnfinishedError, UsageError
from codeact.patterns import (
    achain,
    afan_out,
    arefine,
    aroute,
    chain,
    check,
    fan_out,
    forked,
    prompt,
    refine,
    route,
)
from codeact.testing import ScriptedModel
from tests.modes.scripts import as_json, heard, python, script


async def doubled(value):
    await asyncio.sleep(0)
    return value * 2


def test_a_chain_feeds_functions_and_models_and_a_check_stops_it():
    model = ScriptedModel(["<think>hm</think>hi"])
    steps = [prompt(model, "Use {braces}: {input}"), doubled, check(str.isupper, "not loud"), pytest.fail]
    chained = chain(steps, {"名": 1})
    assert (chained.value, chained.outputs, chained.stopped) == ("hihi", ["hi", "hihi"], "not loud")
    assert heard(model) == 'Use {braces}: {"名": 1}'


def test_an_agent_that_waits_stops_a_chain_and_can_be_taken_up_again():
    agent = Agent(ScriptedModel([python("print(ask_user('Who?'))"), "Hello, Ann."]))
    chained = chain([str.strip, agent, pytest.fail], " Greet ")
    assert chained.outputs == ["Greet"] and chained.unfinished.pending.id in chained.stopped
    with agent.open(chained.unfinished.session_id) as session:
        assert session.respond(session.pending.id, "Ann").answer == "Hello, Ann."


@pytest.mark.parametrize(
    ("text", "replies", "chosen", "by"),
    [
        ("REFUND me", [], "money", "rule"),
        ("it broke", [as_json(route=" Repairs")], "repairs", "model"),
        ("hello", [as_json(route="weather")], "other", "fallback"),
        ("hello", ["?"] * 3, "other", "fallback"),
    ],
)
def test_rules_come_first_then_the_model_then_the_fallback(text, replies, chosen, by):
    routes = {name: (lambda given, name=name: (name, given)) for name in ("money", "repairs", "other")}
    rules = {"repairs": lambda given: "fix" in given, "money": r"refund"}
    routed = route(routes, text, rules=rules, model=ScriptedModel(replies), fallback="other")
    assert (routed.route, routed.by, routed.value) == (chosen, by, (chosen, text))


def test_branches_run_together_within_the_bound_and_one_failure_loses_nothing():
    together, inside, most = threading.Barrier(2, timeout=60), set(), []

    def branch(number):
        def work(value):
            inside.add(number)
            together.wait()
            most.append(len(inside))
            together.wait()
            inside.remove(number)
            return value // number

        return work

    fanned = fan_out([branch(number) for number in (1, 0, 2, 3)], 12, concurrency=2, merge=sum)
    assert (fanned.values, fanned.merged.value, max(most)) == ([12, 6, 4], 22, 2)
    assert isinstance(fanned.branches[1].error, ZeroDivisionError)
    failed = fan_out([str], 1, merge=sum)
    assert failed.values == ["1"] and isinstance(failed.merged.error, TypeError)


def test_forks_work_at_once_and_leave_their_session_alone(opened):
    model, session = opened()
    session.execute("n = 10")

    def reply(messages):
        said = messages[-1].text
        return said.split()[1] if said.startswith("Output") else python(said.splitlines()[-1])

    script(model, *[reply] * 3)
    fanned = fan_out([prompt(forked(session), task) for task in ("n += 1; print(n)", "n = 0; ask_user('?')")])
    assert fanned.values == ["11"] and isinstance(fanned.branches[1].error, UnfinishedError)
    assert session.execute("print(n)").answer == "10"


def test_refine_returns_the_best_attempt_not_the_last():
    verdicts = {"a": (True, 0.5, "more"), "a+more": (False, 0.9, "less"), "a+less": (False, 0.1, "no")}
    refined = refine(lambda task, last: f"{task}+{last.feedback}" if last else task, verdicts.get, "a")
    assert (refined.value, refined.passed) == ("a+more", False)
    assert [attempt.score for attempt in refined.history] == [0.5, 0.9, 0.1]


def test_refine_with_models_never_takes_an_unreadable_verdict_for_a_pass():
    writer = ScriptedModel(["one", "two", "three"])
    close, good = as_json(passed=True, score=0.79, feedback="Warmer"), as_json(passed=True, score=0.8)
    refined = refine(writer, ScriptedModel(["Pass!"] * 3 + [close, good]), "Write", rounds=9)
    assert (refined.value, refined.passed, refined.history[0].passed) == ("three", True, False)
    assert "Warmer" in heard(writer) and "two" in heard(writer)


def test_each_pattern_works_from_async_code_and_async_steps_run_on_its_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def on_loop(*_):
            return asyncio.get_running_loop() is loop

        return [
            (await achain([on_loop], 1)).value,
            (await aroute({"a": on_loop}, 1, rules={"a": on_loop})).value,
            (await afan_out([on_loop], merge=all)).merged.value,
            (await arefine(on_loop, lambda value: {"passed": value, "score": 1}, 1)).passed,
        ]

    assert asyncio.run(main()) == [True] * 4


def test_cancelling_interrupts_a_sessions_cell_and_starts_no_further_step(opened):
    model, session = opened()
    script(model, python("print('begun', flush=True)\nwhile True: pass"))
    begun, later = threading.Event(), []

    async def main():
        task = asyncio.create_task(afan_out([session, later.append], "Spin", concurrency=1))
        await asyncio.to_thread(begun.wait, 120)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with session.listening(lambda event: event.type == "output" and begun.set()):
        asyncio.run(main())
    assert (session.wait().stop_reason, later) == ("interrupted", [])


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: chain([pytest.fail, 3], "x"), "not 3"),
        (lambda: chain("text", [str]), "list of steps"),
        (lambda: route({"a": str}, "x"), "fallback"),
        (lambda: route({"a": str}, "x", fallback="b"), "no route 'b'"),
        (lambda: route({"a": str}, "x", rules={"a": "("}), "regular expression"),
        (lambda: fan_out([str], concurrency=0), "concurrency"),
        (lambda: refine(max, str, "x", threshold=8), "threshold"),
        (lambda: refine(lambda *_: 1, lambda _: (True, 8, ""), "x"), "score"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(UsageError, match=words):
        mistake()
