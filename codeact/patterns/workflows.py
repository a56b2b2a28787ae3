"""A generator tries, and an evaluator judges, until an attempt is good enough."""

from collections.abc import Callable
from typing import Any, cast

from pydantic import Field, ValidationError

from codeact.errors import UnfinishedError, UsageError
from codeact.patterns.runner import Runner, run_async
from codeact.patterns.steps import Step, as_text, check_steps, is_function
from codeact.session.results import Result
from codeact.values import Value, explain


class Evaluation(Value):
    feedback: str = ""
    score: float = Field(ge=0, le=1)
    passed: bool


class Attempt(Evaluation):
    value: Any


class Refined(Value):
    """`passed` says whether `best` was good enough. `unfinished` is the result of an agent that cut it short."""

    best: Attempt
    passed: bool
    history: list[Attempt]
    unfinished: Result | None = None

    @property
    def value(self) -> Any:
        return self.best.value


_UNREADABLE = Evaluation(passed=False, score=0, feedback="The evaluation was unreadable.")


def refine(
    generator: Step, evaluator: Step, task: Any, *, threshold: float = 0.8, rounds: int = 3
) -> Refined:
    """An attempt is good enough when it passed and its score reaches `threshold`.

    A function that generates gets the task and the last `Attempt`, at first `None`. One that evaluates gets
    the value, and returns an `Evaluation`, a dict of its fields, or `(passed, score, feedback)`.
    """
    return _refine(Runner(), generator, evaluator, task, threshold, rounds)


async def arefine(
    generator: Step, evaluator: Step, task: Any, *, threshold: float = 0.8, rounds: int = 3
) -> Refined:
    return await run_async(lambda runner: _refine(runner, generator, evaluator, task, threshold, rounds))


def _refine(
    runner: Runner, generator: Step, evaluator: Step, task: Any, threshold: float, rounds: int
) -> Refined:
    check_steps([generator, evaluator])
    if not isinstance(rounds, int) or rounds < 1:
        raise UsageError(f"`rounds` is 1 or more, not {rounds!r}.")
    if not isinstance(threshold, int | float) or not 0 <= threshold <= 1:
        raise UsageError(f"`threshold` is from 0 to 1, not {threshold!r}.")
    history: list[Attempt] = []
    unfinished = None
    for _ in range(rounds):
        try:
            value = _generate(runner, generator, task, history[-1] if history else None)
            verdict = _evaluate(runner, evaluator, task, value)
        except UnfinishedError as error:
            if not history:
                raise
            unfinished = error.result
            break
        history.append(Attempt(**{**dict(verdict), "value": value}))
        if verdict.passed and verdict.score >= threshold:
            return Refined(best=history[-1], passed=True, history=history)
    best = max(history, key=lambda attempt: (attempt.score, attempt.passed))
    return Refined(best=best, passed=False, history=history, unfinished=unfinished)


def _generate(runner: Runner, generator: Step, task: Any, last: Attempt | None) -> Any:
    if is_function(generator):
        return runner.apply(cast("Callable[..., Any]", generator), task, last)
    if last is None:
        return runner.call(generator, task)
    again = f"Your last attempt:\n{as_text(last.value)}\n\nFeedback: {last.feedback}\nReply with only a better one."
    return runner.call(generator, f"{as_text(task)}\n\n{again}")


def _evaluate(runner: Runner, evaluator: Step, task: Any, value: Any) -> Evaluation:
    if is_function(evaluator):
        given = runner.call(evaluator, value)
    else:
        case = f"Task: {as_text(task)}\n\nAttempt:\n{as_text(value)}\n\nJudge the attempt. Its score is from 0 to 1."
        given = runner.call(evaluator, case, Evaluation) or _UNREADABLE
    if isinstance(given, tuple):
        given = dict(zip(("passed", "score", "feedback"), given, strict=False))
    try:
        return Evaluation.model_validate(given, from_attributes=True)
    except ValidationError as error:
        raise UsageError(f"An evaluator returns passed, score and feedback: {explain(error)}") from None
