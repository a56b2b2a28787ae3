"""Each step feeds the next."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from codeact.errors import UnfinishedError, UsageError
from codeact.patterns.runner import Runner, run_async
from codeact.patterns.steps import Step, check_steps
from codeact.session.results import Result
from codeact.values import Value


@dataclass(frozen=True)
class Check:
    test: Callable[[Any], object]
    reason: str


class Chained(Value):
    """`value` is the last output. `stopped` says why the chain ended early, if it did.

    `unfinished` is the result of an agent that waits for a person or ran out of budget.
    """

    value: Any
    outputs: list[Any]
    stopped: str | None = None
    unfinished: Result | None = None


def check(test: Callable[[Any], object], reason: str = "a check failed") -> Check:
    """Put between steps, this stops the chain unless `test` holds for the output so far."""
    return Check(test, reason)


def chain(steps: Iterable["Step | Check"], input: Any) -> Chained:
    return _chain(Runner(), steps, input)


async def achain(steps: Iterable["Step | Check"], input: Any) -> Chained:
    return await run_async(lambda runner: _chain(runner, steps, input))


def _chain(runner: Runner, steps: Iterable["Step | Check"], value: Any) -> Chained:
    if isinstance(steps, str) or not isinstance(steps, Iterable):
        raise UsageError("Give a list of steps, and then the input.")
    steps = list(steps)
    check_steps(step.test if isinstance(step, Check) else step for step in steps)
    outputs: list[Any] = []
    for step in steps:
        if isinstance(step, Check):
            if not runner.apply(step.test, value):
                return Chained(value=value, outputs=outputs, stopped=step.reason)
            continue
        try:
            outputs.append(value := runner.call(step, value))
        except UnfinishedError as error:
            return Chained(value=value, outputs=outputs, stopped=str(error), unfinished=error.result)
    return Chained(value=value, outputs=outputs)
