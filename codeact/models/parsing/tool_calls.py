"""Finds the tool calls that a model wrote as text in its reply. Nothing is evaluated.

These forms are recognised: `Action:` with `Action Input:`, JSON objects, `<tool_call>` and `<function=NAME>` tags,
`name(arguments)` on a line of its own, and a Python block, which counts as a call of `run_python`.
"""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from pydantic import RootModel

from codeact.models.parsing.markup import Block, split
from codeact.models.parsing.replies import parse_reply, strip_reasoning
from codeact.models.parsing.structured import read_json
from codeact.values import Value

#: Maps each tool's name to the names of its parameters.
Parameters = Mapping[str, Sequence[str]]

NAME_KEYS = ("name", "tool", "tool_name", "action", "function")
_ARGUMENT_KEYS = ("arguments", "args", "parameters", "params", "action_input", "tool_input", "input")
_BRACKET = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"""' r"|'''(?:[^'\\]++|\\.|'(?!''))*+'''"
    r"""|"(?:[^"\\]++|\\.)*+"|(?<!\w)'(?:[^'\\\n]++|\\.)*+'|[{}\[\]()]""",
    re.S,
)  # fmt: skip
_UNREADABLE = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
# `replies` filters out the warnings about source with this file name.
_FILENAME = "<reply>"

_LEAD = r"^[ \t>#*_-]*+(?:\d++[.)] *+[*_]*+)?"
_COLON = r"(?: ?\d++)?[*_ ]*+[:：][*_]*+[ \t]*+"
_MARK = re.compile(
    rf"(?P<action>{_LEAD}(?:action|tool|行动|动作|工具){_COLON}\s*+[`\"'\[*]{{0,2}}(?P<name>\w[\w.-]*+(?: answer)?)"
    r"[`\"'\]*]{0,2})"
    rf"|(?P<stop>{_LEAD}(?:observation|output|result|final answer|观察|结果|最终答案){_COLON}|<tool_response>"
    r"|(?:```|~~~) *+i?py|<(?:code|python|execute)>)"
    r"|(?P<fence>```)|<function=(?P<function>[\w.-]++)>|(?P<tag><tool_call>)"
    r"|(?P<json>(?:\[\s*+)?\{(?=\s*+[\"'\w]))|^[ \t]*+(?P<call>\w++)\(",
    re.I | re.M,
)
_INPUT = re.compile(
    r"[\s,，*_>#-]*+(?:(?:action|tool)[ _]?input|input|arguments|args|parameters|(?:行动|动作|工具)?(?:输入|参数))"
    + _COLON,
    re.I,
)
_NEXT_LABEL = re.compile(
    rf"{_LEAD}(?:observation|thought|action|final answer|观察|思考|行动|最终答案){_COLON}", re.I | re.M
)
_PARAMETER = re.compile(r"\s*+<parameter=(\w++)>\n?(.*?)\n?</parameter>", re.S)
_CLOSERS = re.compile(r"(?:\s*+(?:</function>|</tool_call>|```(?!\w)))*+")
_BEGUN_CALL = re.compile(rf"[\[{{\s]++[\"']?(?:{'|'.join(NAME_KEYS)})[\"']?\s*+:\s*+[\"']([\w.-]++)")
_REASONING = re.compile(r"\s*+<(think|thinking|thought|reasoning)>.*?(?:</\1>|\Z)", re.I | re.S)
_REASONING_ENDS = re.compile(
    r"(?:</[\w:]*(?:think|thinking|thought|reasoning)>|\[/THINK\])[ \t]*+$", re.I | re.M
)
_FINISHING = {"final answer", "final_answer", "finish", "answer"}
_NOT_IN_CELLS = {"run_python", "read_file", "write_file", "directory_list"}
MAX_CALLS = 20


class ToolCall(Value):
    """A model's request for a tool. `problem` says why its arguments could not be read."""

    id: str
    name: str
    args: dict[str, Any]
    problem: str | None = None


_Found = tuple[list[ToolCall], int]


class _Anything(RootModel[Any]):
    """Any JSON."""


def end_of_brackets(text: str, start: int) -> int | None:
    """The position just after the bracket that closes the one at `start`, or None."""
    depth = 0
    for mark in _BRACKET.finditer(text, start):
        depth += (mark[0] in "{[(") - (mark[0] in "}])")
        if not depth:
            return mark.end()
    return None


def load(text: str) -> Any:
    """Parse JSON, a Python literal, or a mixture of the two. Raises `ValueError`."""
    with suppress(*_UNREADABLE):
        return json.loads(text, strict=False)
    with suppress(*_UNREADABLE):
        return _literal(ast.parse(text.strip(), _FILENAME, "eval").body)
    return read_json(_Anything, text).root


def unparsed_call(name: str, problem: str = "The arguments are not complete, valid JSON.") -> ToolCall:
    """A call that could not be parsed, with the problem to tell the model."""
    return ToolCall(id="", name=name, args={}, problem=problem)


def call_of(name: str, given: Any, tools: Parameters) -> ToolCall:
    """Build a call from a tool's name and arguments. Unnamed arguments fill its parameters in order."""
    name = name.strip().removeprefix("functions.")
    name = next((known for known in (name, name.lower().replace("-", "_")) if known in tools), name)
    if isinstance(given, str) and given.lstrip().startswith("{") and name != "run_python":
        try:
            given = load(given)
        except ValueError:
            return unparsed_call(name)
    if not isinstance(given, dict):
        names = tools.get(name, ["input"])
        values = (
            given if isinstance(given, list) and len(names) > 1 else [] if given in (None, "") else [given]
        )
        if names and len(values) > len(names):
            return unparsed_call(name, f"{name} takes the arguments ({', '.join(names)}).")
        given = dict(zip(names, values, strict=False))
    return ToolCall(id="", name=name, args=given)


def from_json(value: Any, tools: Parameters) -> list[ToolCall]:
    """The calls in a JSON value, if any. An unknown tool name counts only when it comes with arguments."""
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
        return _nameless(given, tools) if isinstance(given := value.get("arguments"), dict) else None
    rest = {key: item for key, item in value.items() if key not in (named, "thought", "id", "type")}
    given = next((key for key in _ARGUMENT_KEYS if key in rest), None)
    call = call_of(value[named], rest[given] if given else rest, tools)
    return call if call.name in tools or (given and len(rest) == 1) else None


def _nameless(arguments: dict[str, Any], tools: Parameters) -> ToolCall:
    """Build a call that has arguments but no name. It is valid only if exactly one tool takes those arguments."""
    fitting = [
        name for name, parameters in tools.items() if arguments and set(parameters) == arguments.keys()
    ]
    return (
        call_of(fitting[0], arguments, tools)
        if len(fitting) == 1
        else unparsed_call("", 'The call has no "name".')
    )


def from_python(code: str, tools: Parameters) -> list[ToolCall]:
    """The calls in Python code. Empty unless it consists of calls, perhaps printed, with literal arguments."""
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
        return unparsed_call(name, f"{name} takes the arguments ({', '.join(names)}).")
    return call_of(name, {**dict(zip(names, values, strict=False)), **named}, tools)


def _literal(node: ast.expr) -> Any:
    return json.loads(json.dumps(ast.literal_eval(node)))


class ParsedCalls(NamedTuple):
    """A reply, parsed for tool calls.

    `text` is the answer, or the reply up to its last call. The rest is dropped, since the call had not yet run.
    """

    kind: Literal["code", "answer", "malformed"]
    text: str
    calls: tuple[ToolCall, ...] = ()


def read_calls(text: str, tools: Parameters, *, cut_off: bool = False) -> ParsedCalls:
    """Parse a reply into tool calls or an answer. `cut_off` says that it hit the length limit."""
    text = _without_reasoning(text)
    calls, end = _Scanner(text, tools, cut_off).scan()
    if real := [call for call in calls if call.name in tools or call.name.lower() not in _FINISHING]:
        return ParsedCalls("code", text[:end].strip(), tuple(real))
    if calls and (answer := "\n".join(str(value) for value in calls[0].args.values()).strip()):
        return ParsedCalls("answer", answer)
    reply = parse_reply(text, cut_off=cut_off)
    return ParsedCalls(
        reply.kind, reply.text, tuple(call for cell in reply.cells for call in _from_cell(cell, tools))
    )


def _without_reasoning(text: str) -> str:
    """Drop the reasoning, but keep think tags inside a call's arguments, which `strip_reasoning` would not."""
    if leading := _REASONING.match(text):
        return text[leading.end() :]
    return strip_reasoning(text) if _REASONING_ENDS.search(text) else text


def _from_cell(code: str, tools: Parameters) -> list[ToolCall]:
    """Turn a Python block into a call of `run_python`, unless it only lists calls of tools that cells do not have."""
    calls = from_python(code, tools)
    if not any(call.name in _NOT_IN_CELLS for call in calls):
        calls = []
    if code.startswith(("{", "[")) and end_of_brackets(code, 0) == len(code):
        with suppress(ValueError):
            calls = from_json(load(code), tools)
    known = calls and all(call.name in tools for call in calls)
    return calls if known else [ToolCall(id="", name="run_python", args={"code": code})]


class _Scanner:
    """Finds the calls in a reply, from left to right.

    Each method returns the calls at a mark and the position after them, so text in arguments is never read as a call.
    """

    def __init__(self, text: str, tools: Parameters, cut_off: bool) -> None:
        self.text, self.tools, self.cut_off = text, tools, cut_off
        self.fenced = False

    def scan(self) -> _Found:
        calls: list[ToolCall] = []
        position = end = 0
        while len(calls) < MAX_CALLS and (mark := _MARK.search(self.text, position)):
            if mark["stop"]:
                if calls or not re.search("observation|output|result|观察|结果", mark[0], re.I):
                    break
                position = mark.end()
                continue
            found, position = self._read(mark)
            if found:
                closers = _CLOSERS.match(self.text, position)
                position = end = closers.end() if closers else position
                calls, self.fenced = calls + found, False
        return calls, end

    def _read(self, mark: re.Match[str]) -> _Found:
        if mark["action"]:
            return self._action(mark["name"], mark.end())
        if mark["function"]:
            return self._function(mark["function"], mark.end())
        if mark["json"]:
            return self._json(mark.start())
        if mark["tag"]:
            return self._tag(mark.end())
        self.fenced ^= bool(mark["fence"])
        # Inside an unlabelled code block, `name(...)` is a line of a program and not a tool call.
        if mark["call"] in self.tools and not self.fenced:
            return self._python(mark["call"], mark.end() - 1)
        return [], mark.end()

    def _json(self, start: int) -> _Found:
        end = end_of_brackets(self.text, start)
        with suppress(ValueError):
            if end:
                return from_json(load(self.text[start:end]), self.tools), end
        begun = _BEGUN_CALL.match(self.text, start)
        return [unparsed_call(begun[1])] if begun and begun[1] in self.tools else [], end or len(self.text)

    def _tag(self, start: int) -> _Found:
        body = self.text[start:].lstrip()
        start, found = len(self.text) - len(body), None
        if body.startswith(("<function=", "```")):
            return [], start
        if body.startswith(("{", "[")):
            found = self._json(start)
        elif named := re.match(r"(\w++)\(", body):
            found = self._python(named[1], start + len(named[1]))
        problem = 'A call is JSON: {"name": ..., "arguments": {...}}'
        return (
            found
            if found and found[0]
            else ([unparsed_call("", problem)], found[1] if found else len(self.text))
        )

    def _function(self, name: str, position: int) -> _Found:
        arguments = {}
        while parameter := _PARAMETER.match(self.text, position):
            arguments[parameter[1]], position = parameter[2], parameter.end()
        rest = self.text[position:].lstrip()
        if rest.startswith("{") and not arguments:
            return self._input(name, position)
        return [
            call_of(name, arguments, self.tools) if rest.startswith("</") else unparsed_call(name)
        ], position

    def _python(self, name: str, start: int) -> _Found:
        if not (end := end_of_brackets(self.text, start)):
            return [unparsed_call(name)], len(self.text)
        inside = self.text[start + 1 : end - 1]
        # A sentence may begin by mentioning a call without making it.
        if self.text[end:].partition("\n")[0].removesuffix("</tool_call>").strip(" \t\r`*.;。"):
            return [], end
        calls = from_python(f"{name}({inside})", self.tools)
        if not calls and inside.lstrip().startswith("{"):
            calls = [call_of(name, inside, self.tools)]
        return calls or [
            unparsed_call(name, "Each argument must be a plain value, with text in quotes.")
        ], end

    def _action(self, name: str, position: int) -> _Found:
        text, bare = self.text, call_of(name, {}, self.tools)
        rest = text[position:].lstrip()
        bracket = end_of_brackets(text, position) if text.startswith(("(", "["), position) else None
        if name.lower() in ("none", "null", "无"):
            return [], position
        if labelled := _INPUT.match(text, bracket or position):
            return self._input(name, labelled.end())
        if text.startswith("(", position):
            return self._python(bare.name, position)
        if bracket:
            return [call_of(name, text[position + 1 : bracket - 1].strip("\"' "), self.tools)], bracket
        # An ordinary answer can contain a line such as "Action: buy".
        if bare.name not in self.tools:
            return [], position
        return self._input(name, position) if rest.startswith(("{", "```")) else ([bare], position)

    def _input(self, name: str, position: int) -> _Found:
        rest = self.text[position:].lstrip()
        start = len(self.text) - len(rest)
        if opener := re.match(r"(?:```(?:json)?\s*+|`)?(?=\{)", rest):
            start += opener.end()
            end = end_of_brackets(self.text, start)
            with suppress(ValueError):
                if end:
                    return [call_of(name, load(self.text[start:end]), self.tools)], end
            return [unparsed_call(name)], end or len(self.text)
        if rest.startswith("```") and isinstance(block := split(rest, cut_off=self.cut_off)[0], Block):
            call = unparsed_call(name) if block.closer else call_of(name, block.body, self.tools)
            return [call], start + len(block.source)
        label = _NEXT_LABEL.search(self.text, position)
        if not label and self.cut_off:
            return [unparsed_call(name)], len(self.text)
        end = label.start() if label else len(self.text)
        return [self._loose(name, self.text[position:end].strip())], end

    def _loose(self, name: str, given: str) -> ToolCall:
        """Parse arguments without braces: `key=value` pairs, literals, or plain words for the first parameter."""
        name = call_of(name, {}, self.tools).name
        if name not in self.tools or (name == "run_python" and not re.match(r"code ?=|[\"'][^\n]*\Z", given)):
            return call_of(name, given, self.tools)
        line = given.partition("\n")[0].strip("` \r")
        for text in (given, line):
            if not text.replace(".", "").isdigit() and (calls := from_python(f"{name}({text})", self.tools)):
                return call_of(name, {}, self.tools) if text == "None" else calls[0]
        return call_of(name, line, self.tools)
