"""Several steps take the same input at once."""

from collections.abc import Iterable
from typing import Any

from langchain_core.runnables.config import ContextThreadPoolExecutor
from pydantic import ConfigDict

from codeact.errors import UsageError
from codeact.patterns.runner import Runner, run_async
from codeact.patterns.steps import Step, check_steps
from codeact.values import Value


class Branch(Value):
    """What a branch gave, or what it raised."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    value: Any = None
    error: Exception | None = None


class Fanned(Value):
    """`branches` are in the order given. `merged` is how the merge fared, if there was anything to merge."""

    branches: list[Branch]
    merged: Branch | None = None

    @property
    def values(self) -> list[Any]:
        """Those of the branches that succeeded."""
        return [branch.value for branch in self.branches if branch.error is None]


def fan_out(
    branches: Iterable[Step], input: Any = None, *, concurrency: int = 4, merge: "Step | None" = None
) -> Fanned:
    """At most `concurrency` branches run at a time. `merge` gets the list of the values that came."""
    return _fan_out(Runner(), branches, input, concurrency, merge)


async def afan_out(
    branches: Iterable[Step], input: Any = None, *, concurrency: int = 4, merge: "Step | None" = None
) -> Fanned:
    return await run_async(lambda runner: _fan_out(runner, branches, input, concurrency, merge))


def _fan_out(
    runner: Runner, branches: Iterable[Step], value: Any, concurrency: int, merge: "Step | None"
) -> Fanned:
    if isinstance(branches, str) or not isinstance(branches, Iterable):
        raise UsageError("Give a list of branches, and then the input.")
    if not isinstance(concurrency, int) or concurrency < 1:
        raise UsageError(f"`concurrency` is 1 or more, not {concurrency!r}.")
    branches = list(branches)
    check_steps([*branches, *([] if merge is None else [merge])])
    with ContextThreadPoolExecutor(concurrency, "codeact-branch") as pool:
        try:
            fanned = Fanned(branches=list(pool.map(lambda step: _attempt(runner, step, value), branches)))
        except BaseException:
            runner.cancel()
            raise
    if merge is None or not fanned.values:
        return fanned
    return Fanned(branches=fanned.branches, merged=_attempt(runner, merge, fanned.values))


def _attempt(runner: Runner, step: Step, value: Any) -> Branch:
    try:
        return Branch(value=runner.call(step, value))
    except Exception as error:
        return Branch(error=error)
