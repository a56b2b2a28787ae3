"""One of several steps takes the input."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import BaseModel

from codeact.errors import UsageError
from codeact.patterns.runner import Runner, run_async
from codeact.patterns.steps import Step, as_text, check_steps, is_function
from codeact.values import Value

#: A test of the input, or a regular expression to find in it, whatever the case.
Rule = Callable[[Any], object] | str


class Routed(Value):
    route: str
    by: Literal["rule", "model", "fallback"]
    value: Any


class _Choice(BaseModel):
    route: str


def route(
    routes: Mapping[str, Step],
    input: Any,
    *,
    rules: Mapping[str, Rule] | None = None,
    model: "Step | None" = None,
    descriptions: Mapping[str, str] | None = None,
    fallback: str | None = None,
) -> Routed:
    """The first rule that holds picks the route; failing that `model` does; failing that it is `fallback`."""
    return _route(Runner(), routes, input, rules or {}, model, descriptions or {}, fallback)


async def aroute(
    routes: Mapping[str, Step],
    input: Any,
    *,
    rules: Mapping[str, Rule] | None = None,
    model: "Step | None" = None,
    descriptions: Mapping[str, str] | None = None,
    fallback: str | None = None,
) -> Routed:
    return await run_async(
        lambda runner: _route(runner, routes, input, rules or {}, model, descriptions or {}, fallback)
    )


def _route(
    runner: Runner,
    routes: Mapping[str, Step],
    value: Any,
    rules: Mapping[str, Rule],
    model: "Step | None",
    descriptions: Mapping[str, str],
    fallback: str | None,
) -> Routed:
    if not isinstance(routes, Mapping) or not routes:
        raise UsageError("Give the routes as a dict of names to steps, and then the input.")
    check_steps([*routes.values(), *([] if model is None else [model])])
    if unknown := {*rules, *descriptions, *([] if fallback is None else [fallback])} - routes.keys():
        raise UsageError(f"There is no route {min(unknown)!r}. The routes are: {', '.join(routes)}.")
    tests = {name: _test(rule) for name, rule in rules.items()}
    by: Literal["rule", "model", "fallback"] = "rule"
    name = next((name for name, test in tests.items() if runner.apply(test, value)), None)
    if name is None and model is not None:
        by, name = "model", _asked(runner, model, {n: descriptions.get(n, "") for n in routes}, value)
    if name is None:
        by, name = "fallback", fallback
    if name is None:
        raise UsageError(f"No route fits {as_text(value)[:80]!r}. Name one as the `fallback`.")
    return Routed(route=name, by=by, value=runner.call(routes[name], value))


def _test(rule: Rule) -> Callable[[Any], object]:
    if callable(rule):
        return rule
    try:
        pattern = rule if isinstance(rule, re.Pattern) else re.compile(rule, re.IGNORECASE)
    except (re.error, TypeError) as error:
        raise UsageError(f"The rule {rule!r} is no function and no regular expression: {error}") from None
    return lambda value: pattern.search(as_text(value))


def _asked(runner: Runner, model: Step, routes: Mapping[str, str], value: Any) -> str | None:
    if is_function(model):
        named = runner.call(model, value)
    else:
        offered = "\n".join(f"- {name}: {what}" if what else f"- {name}" for name, what in routes.items())
        question = f"Routes:\n{offered}\n\nInput: {as_text(value)}\n\nName the route that fits the input."
        choice = runner.call(model, question, _Choice)
        named = choice.route if isinstance(choice, _Choice) else choice
    if isinstance(named, str) and named in routes:
        return named
    return next((name for name in routes if name.casefold() == str(named).strip().casefold()), None)
