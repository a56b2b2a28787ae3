import ast
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact.models.parsing.plans import read_plan
from codeact.models.parsing.tool_calls import read_calls
from codeact.modes.tasks import tool_cells

pytestmark = pytest.mark.quick

TOOLS = {"price": ["symbol", "day"], "save": ["path", "content"], "now": [], "run_python": ["code"]}
PIECES = [
    *("Action: ", "Action Input: ", "Observation: ", "Final Answer: ", "price", "run_python", "<tool_call>"),
    *(
        "</tool_call>",
        "<function=price>",
        "<think>",
        "</think>",
        "```",
        "```python\n",
        '{"name": ',
        '"price"',
    ),
    *('"arguments": ', "1. ", "- ", *"{}[]()\"'\\\n\r,=:甲 "),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=14).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


SPELLINGS = [
    lambda name, args: f"Action: {name}\nAction Input: {dumps(args)}",
    lambda name, args: f"**Action:** `{name}`\n**Action Input:**\n```json\n{json.dumps(args, indent=2)}\n```",
    lambda name, args: f"行动：{name}\n行动输入：{args!r}",
    lambda name, args: dumps({"name": name, "arguments": args}),
    lambda name, args: f"```json\n{dumps({'action': name, 'action_input': args})}\n```",
    lambda name, args: dumps({"type": "function", "function": {"name": name, "arguments": dumps(args)}}),
    lambda name, args: f"<tool_call>\n{dumps({'name': name, 'arguments': args})}\n</tool_call>",
    lambda name, args: f"<tool_call>{dumps([{'name': name, 'parameters': args}])}</tool_call>",
    lambda name, args: f"{name}({', '.join(f'{key}={value!r}' for key, value in args.items())})",
]


def calls_in(text, **options):
    return [(call.name, call.problem or call.args) for call in read_calls(text, TOOLS, **options).calls]


@given(
    st.sampled_from(SPELLINGS),
    st.lists(st.fixed_dictionaries({"path": texts, "content": values}), min_size=1, max_size=3),
)
def test_arguments_come_back_exactly_and_what_is_invented_after_them_is_dropped(spell, arguments):
    written = "Thought: I will save it.\n" + "\n".join(spell("save", args) for args in arguments)
    reply = f"<think>{spell('now', {})}</think>{written}\nObservation: done\n{spell('now', {})}"
    assert calls_in(reply) == [("save", args) for args in arguments]
    assert read_calls(reply, TOOLS).text == written


@pytest.mark.parametrize("spell", SPELLINGS)
def test_a_call_that_is_cut_short_never_runs_with_part_of_its_arguments(spell):
    arguments = {"path": "a.txt", "content": "one two three"}
    whole = spell("save", arguments)
    for length in range(len(whole) + 1):
        for call in read_calls(whole[:length], TOOLS, cut_off=True).calls:
            assert call.problem or call.args in (arguments, {})


@given(texts, st.booleans())
def test_any_text_is_read_as_something(text, cut_off):
    reading = read_calls(text, TOOLS, cut_off=cut_off)
    assert bool(reading.calls) == (reading.kind == "code")
    assert reading.text or reading.kind == "malformed"
    assert all(step and "\n" not in step for step in read_plan(text))


@given(st.dictionaries(texts | st.sampled_from(["a", "class", "ﬁ"]), values, max_size=3), texts)
def test_arguments_stay_data_in_a_generated_cell(arguments, content):
    call = ast.parse(tool_cells.calling("tool", arguments)).body[0].value.args[0]
    found = {}
    for keyword in call.keywords:
        value = ast.literal_eval(keyword.value)
        found |= {keyword.arg: value} if keyword.arg else value
    assert found == arguments
    assert ast.parse(tool_cells.writing("a", content)).body[0].body[1].value.value == content


A = [("price", {"symbol": "A"})]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("Action: price\nAction Input: A", A),
        ('Action: Price\r\nAction Input: "A"\r\nObservation: 3', A),
        ("Action: price\nAction Input: symbol='A'\n\nI will wait.", A),
        ("Action: price\nAction Input: 600519", [("price", {"symbol": "600519"})]),
        ("Action: price\nAction Input: {symbol: 'A',}", A),
        ("Action 1: price[A]", A),
        ("Action: price('A')", A),
        ("Action: price({'symbol': 'A'})", A),
        ('Action: {"tool": "price", "symbol": "A"}', A),
        ("Action: now\nAction Input: None", [("now", {})]),
        ("Action: now", [("now", {})]),
        ("<tool_call><function=price>\n<parameter=symbol>\nA\n</parameter>\n</function></tool_call>", A),
        ("```python\nprice('A')\nprint(run_python('1'))\n```", [*A, ("run_python", {"code": "1"})]),
        ('```python\n{"name": "price", "arguments": {"symbol": "A"}}\n```', A),
        ("```python\nx = price('A')\n```", [("run_python", {"code": "x = price('A')"})]),
        ("```\nx = 1\nprice(x)\n```", [("run_python", {"code": "x = 1\nprice(x)"})]),
        ("Action: run_python\nAction Input:\n```python\nx = {}\n```", [("run_python", {"code": "x = {}"})]),
        ("Action: run_python\nAction Input: x = 1\nprint(x)", [("run_python", {"code": "x = 1\nprint(x)"})]),
        ("Action: now\n</think>\nAction: price\nAction Input: A", A),
        ('Action: search\nAction Input: {"q": 1}', [("search", {"q": 1})]),
        (
            'Action: price\nAction Input: {"symbol": "A',
            [("price", "The arguments are not complete, valid JSON.")],
        ),
    ],
)
def test_loose_spellings(text, calls):
    assert calls_in(text) == calls


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Thought: I know.\nFinal Answer: 42", "42"),
        ('{"action": "Final Answer", "action_input": "42"}', "42"),
        ("Action: Final Answer\nAction Input: One.\nTwo.", "One.\nTwo."),
        ("Action: Finish[42]", "42"),
        ("Thought: I know.\nAction: None\nAction Input: None\nFinal Answer: 42", "42"),
        ('{"name": "Ann", "age": 3}', None),
        ("A is cheaper.\nAction: buy", None),
        ("price('A') gave 3, so A is cheaper.", None),
        ("Use this:\n```sh\ndocker run nginx\n```", None),
    ],
)
def test_answers_are_not_calls(text, answer):
    assert read_calls(text, TOOLS) == ("answer", answer or text, ())
