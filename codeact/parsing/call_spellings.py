"""Read one call of a tool, however a model spelled its name and arguments. Nothing here is evaluated."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import RootModel

from codeact.models.completions import ToolCall
from codeact.parsing.structured import read_json

#: Each tool's name, and those of its parameters.
Parameters = Mapping[str, Sequence[str]]

NAME_KEYS = ("name", "tool", "tool_name", "action", "function")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "action_input", "tool_input", "input")
_BRACKET = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"""' r"|'''(?:[^'\\]++|\\.|'(?!''))*+'''"
    r"""|"(?:[^"\\]++|\\.)*+"|(?<!\w)'(?:[^'\\\n]++|\\.)*+'|[{}\[\]()]""",
    re.S,
)  # fmt: skip
_UNREADABLE = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
# `snippets` keeps the warnings about text of this name off the terminal.
_FILENAME = "<reply>"


class _Anything(RootModel[Any]):
    """Any JSON."""


def closing(text: str, start: int) -> int | None:
    """Where the bracket at `start` ends, if it does."""
    depth = 0
    for mark in _BRACKET.finditer(text, start):
        depth += (mark[0] in "{[(") - (mark[0] in "}])")
        if not depth:
            return mark.end()
    return None


def load(text: str) -> Any:
    """JSON, a Python literal, or something between. Raises `ValueError`."""
    with suppress(*_UNREADABLE):
        return json.loads(text, strict=False)
    with suppress(*_UNREADABLE):
        return _literal(ast.parse(text.strip(), _FILENAME, "eval").body)
    return read_json(_Anything, text).root


def broken(name: str, problem: str = "The arguments are not complete, valid JSON.") -> ToolCall:
    return ToolCall(id="", name=name, args={}, problem=problem)


def call_of(name: str, given: Any, tools: Parameters) -> ToolCall:
    """Arguments that come without names go to the tool's parameters in order."""
    name = name.strip().removeprefix("functions.")
    name = next((known for known in (name, name.lower().replace("-", "_")) if known in tools), name)
    if isinstance(given, str) and given.lstrip().startswith("{") and name != "run_python":
        try:
            given = load(given)
        except ValueError:
            return broken(name)
    if not isinstance(given, dict):
        names = tools.get(name, ["input"])
        values = (
            given if isinstance(given, list) and len(names) > 1 else [] if given in (None, "") else [given]
        )
        if names and len(values) > len(names):
            return broken(name, f"{name} takes the arguments ({', '.join(names)}).")
        given = dict(zip(names, values, strict=False))
    return ToolCall(id="", name=name, args=given)


def from_json(value: Any, tools: Parameters) -> list[ToolCall]:
    """Empty if the value is only data. An unknown name makes a call only when it comes with arguments."""
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        value = value["tool_calls"]
    calls = [_from_object(item, tools) for item in (value if isinstance(value, list) else [value])]
    return [call for call in calls if call] if all(calls) else []


def _from_object(value: Any, tools: Parameters) -> ToolCall | None:
    if not isinstance(value, dict):
        return None
    value = next((inner for key in NAME_KEYS if isinstance(inner := value.get(key), dict)), value)
    named = next((key for key in NAME_KEYS if isinstance(value.get(key), str)), None)
    if named is None:
        return None
    rest = {key: item for key, item in value.items() if key not in (named, "thought", "id", "type")}
    given = next((key for key in _ARGUMENT_KEYS if key in rest), None)
    call = call_of(value[named], rest[given] if given else rest, tools)
    return call if call.name in tools or (given and len(rest) == 1) else None


def from_python(code: str, tools: Parameters) -> list[ToolCall]:
    """Empty unless the code is nothing but calls, perhaps printed, whose arguments are literals."""
    try:
        return [_from_statement(statement, tools) for statement in ast.parse(code, _FILENAME).body]
    except _UNREADABLE:
        return []


def _from_statement(statement: ast.stmt, tools: Parameters) -> ToolCall:
    node = statement.value if isinstance(statement, ast.Expr) else None
    match node:
        case ast.Call(func=ast.Name(id="print"), args=[inner], keywords=[]):
            node = inner
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Name)):
        raise ValueError("not a call")
    name, values = node.func.id, [_literal(argument) for argument in node.args]
    names = tools.get(name, [])
    named = {keyword.arg or "": _literal(keyword.value) for keyword in node.keywords}
    if len(values) == 1 and not named and isinstance(values[0], dict) and values[0].keys() <= set(names):
        return call_of(name, values[0], tools)
    if len(values) > len(names) or named.keys() & set(names[: len(values)]):
        return broken(name, f"{name} takes the arguments ({', '.join(names)}).")
    return call_of(name, {**dict(zip(names, values, strict=False)), **named}, tools)


def _literal(node: ast.expr) -> Any:
    return json.loads(json.dumps(ast.literal_eval(node)))
