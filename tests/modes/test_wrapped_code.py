"""In the default mode, code runs through the gate in whatever wrapper it comes, and only if it is whole."""

import json

import pytest
from langchain_core.messages import AIMessage

from codeact import Agent
from codeact.testing import ScriptedModel
from tests.mock_ollama import MockOllama, Turn

CODE = "print(6 * 7)"


def native(name, **arguments):
    return AIMessage("", tool_calls=[{"id": "1", "name": name, "args": arguments}])


def written(name, **arguments):
    return json.dumps({"name": name, "arguments": arguments})


def test_code_runs_in_any_wrapper():
    replies = [
        native("python", code=CODE),
        native("code_interpreter", input=CODE),
        written("run_python", code=CODE),
        f"```json\n{written('execute_code', code=CODE, language='python')}\n```",
        f"```python\n{written('python', code=CODE)}\n```",
        f"I will compute it.\n<tool_call>\n{written('python', code=CODE)}\n</tool_call>",
        f"<tool_call><function=python><parameter=code>\n{CODE}\n</parameter></function></tool_call>",
    ]
    with Agent(
        ScriptedModel([turn for reply in replies for turn in (reply, "It is 42.")])
    ).session() as session:
        for reply in replies:
            result = session.run("What is 6 times 7?")
            assert (result.answer, [cell.text for cell in result.cells]) == ("It is 42.", ["42\n"]), reply


def test_wrapped_code_goes_through_the_gate(tmp_path):
    (file := tmp_path / "kept.txt").write_text("mine")
    model = ScriptedModel([native("python", code="import os\nos.remove('kept.txt')")])
    with Agent(model, critic=False).session(folder=tmp_path) as session:
        request = session.run("Tidy up.").pending
        assert [(effect.kind, effect.path) for effect in request.effects] == [("deleted", "kept.txt")]
    assert file.read_text() == "mine"


def test_a_call_that_cannot_be_made_is_sent_back_and_json_may_be_the_answer():
    answer = written("Ann", city="Oslo")
    model = ScriptedModel([f"<tool_call>{written('browser', url='x')}</tool_call>", answer])
    result = Agent(model).run("Describe Ann as JSON.")
    assert (result.answer, result.cells) == (answer, [])
    assert "cannot be made" in model.calls[1][-1].text


@pytest.mark.parametrize("mode", ["codeact", "react"])
def test_half_a_cell_never_runs_and_half_an_answer_has_a_note(mode):
    turns = [
        Turn("```python\nprint(1)\nprint(2", reason="content_filter"),
        Turn(written("run_python", code="print(1)\nprint(2)")[:-12], reason="length"),
        Turn(tool_calls=[("run_python", '{"code": "print(1)')], reason="length"),
        Turn("The reasons are these: first,", reason="content_filter"),
    ]
    with MockOllama(turns) as server:
        result = Agent("openai:m", base_url=f"{server.url}/v1", mode=mode).run("Why?")
    assert (result.cells, result.answer) == ([], "The reasons are these: first,")
    assert result.notes == ["The model's reply was cut short (content_filter), so it may be incomplete."]


def test_plain_python_that_ollama_cannot_parse_as_a_call_runs():
    # harmony/harmonyparser.go in Ollama gives this error for code that gpt-oss sends to its own tool.
    error = f"error parsing tool call: raw='{CODE}', err=invalid character 'p' looking for beginning of value"
    with MockOllama([Turn(status=500, error=error), "It is 42."]) as server:
        result = Agent("gpt-oss", base_url=server.url).run("What is 6 times 7?")
    assert (result.answer, result.cells[0].text) == ("It is 42.", "42\n")
