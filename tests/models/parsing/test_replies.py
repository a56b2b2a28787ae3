import json
from pathlib import Path

import pytest

from codeact.models.parsing.replies import parse_reply, strip_reasoning

pytestmark = pytest.mark.quick

LINES = (Path(__file__).parents[2] / "cases" / "replies.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_sample_replies(case):
    reply = parse_reply(case["reply"])
    assert (reply.kind, reply.cells) == (case["expect"], case["code"]), case["why"]
    if reply.kind == "code":
        assert parse_reply(reply.text).cells == reply.cells


@pytest.mark.parametrize(
    "label",
    [
        *(
            "Python",
            "PY",
            "py3",
            "python3.11",
            "Python 3",
            "ipython3",
            "pycon",
            "language-python",
            "python:a.py",
        ),
        *("{python}", "{.python .numberLines}", "{python, echo=FALSE}", "{code-cell} ipython3"),
        *('python title="a b.py"', "python {1,3}", "python copy", "python linenums=1", "python代码"),
    ],
)
@pytest.mark.parametrize("fence", ["```", "~~~", "`````"])
@pytest.mark.parametrize("before", ["", "代码：", "1. "])
def test_every_way_to_open_a_fence(label, fence, before):
    assert parse_reply(f"{before}{fence}{label}\ntotals\n{fence}").cells == ["totals"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("```python print(1)```", "print(1)"),
        ("```python import os\nprint(os)\n```", "import os\nprint(os)"),
        ("```import os\nprint(os)\n```", "import os\nprint(os)"),
        ("> ```python\n> if x:\n>     f()\n> ```", "if x:\n    f()"),
        ("Run:\n<code>\nx = 1\n</code>", "x = 1"),
        ("<code> x = 1\nf(x)\n</code>", "x = 1\nf(x)"),
        ("Run: <code>print(1)</code>", "print(1)"),
        ('<pre><code class="language-python">x</code></pre>', "x"),
        ("<code>\nprint('</code>')\n</code>", "print('</code>')"),
        ("<code>\nprint(1)\n</code", "print(1)"),
        ("<execute>print(1)</execute>", "print(1)"),
        ("```python\nprint(1)\n``", "print(1)"),
        ("```python\n%%bash\necho it's `date`\n```", "%%bash\necho it's `date`"),
        ("```python\n%%writefile a.md\n```sh\nls\n```\n```", "%%writefile a.md\n```sh\nls\n```"),
        ("```\n%%time\nx = f()\n```", "%%time\nx = f()"),
        ("```\n>>> len(df)\n5\n```", "len(df)"),
        ("```ipython\nIn [1]: for n in x:\n   ...:     f(n)\nOut[1]: 3\n```", "for n in x:\n    f(n)"),
        ("```python\n>>> df\n   a\n...\n9  1\n```", "df"),
        ("```python\n# don't keep ``` marks\nx = 1 # done```", "# don't keep ``` marks\nx = 1 # done"),
        ('```python\nx = """oops\n```', 'x = """oops'),
        ("  ```python\n  x = '''\na\n'''\n  f(x)\n  ```", "x = '''\na\n'''\nf(x)"),
        ("Use ``` fences, as in ```python blocks like this.\n```python\nf()\n```", "f()"),
        ("好的~~~\n```python\nf()\n```", "f()"),
        ("Try\n```python\ndraft(\n</think>\n```python\nf()\n```", "f()"),
        (
            "<think>\n```python\ns = '</think>'\n```\n```python\ndraft()\n```</think>```python\nf()\n```",
            "f()",
        ),
        ("[THINK]```python\ndraft()\n```[/THINK]\n```python\nf()\n```", "f()"),
        ("```python\nf()\n```\nIt removes `</think>`.", "f()"),
        ("Observation: the file is there.\n```python\nf()\n```", "f()"),
    ],
)
def test_one_cell(text, cell):
    assert parse_reply(text).cells == [cell]


@pytest.mark.parametrize(
    "invention",
    [
        *("Output: 61", "**Output:**\n61", "**Observation**: 61", "### Output\n61", "The output is: 61"),
        *("输出：61", "执行结果如下：\n61", "<observation>61</observation>", "User: 61", "Final Answer: 61"),
        *("```\n61\n```", "```text\n61\n```", "```tool_output\n61\n```"),
    ],
)
def test_an_invention_ends_the_reply(invention):
    reply = parse_reply(f"<think>hm</think>Look:\n```python\nf()\n```\n{invention}\n```python\ng(")
    assert (reply.cells, reply.text) == (["f()"], "Look:\n```python\nf()\n```")


@pytest.mark.parametrize("prose", ["Output the rest too:", "Results vary, so:", "输出前五行："])
def test_ordinary_prose_between_blocks_is_no_invention(prose):
    assert parse_reply(f"```python\nf()\n```\n{prose}\n```python\ng()\n```").cells == ["f()", "g()"]


def test_a_transcripts_output_stays_out_of_the_history():
    assert parse_reply("```python\n>>> f()\n61\n```").text == "```python\nf()\n```"


@pytest.mark.parametrize(
    "text",
    [
        "It came from <code>df.mean()</code>, as asked.",
        "The column is <code>amount</code>",
        "Put it in <code> tags, with a <think> first.",
        "I used ```df.mean()``` for it.",
        "```\n2024-01-05\n```",
        "```\ntotal: 5\n```",
        "```sh\necho $(date)\n```",
        "```markdown\n```python\nf()\n```\n```python\ng()\n```\n```",
        '<code class="language-bash">\nx=1\n</code>',
        "```text\n<think>\na log\n</think>\n```",
        "It is 5.\n```",
    ],
)
def test_answers_are_kept_whole(text):
    reply = parse_reply(text)
    assert (reply.kind, reply.cells, reply.text) == ("answer", [], text)


@pytest.mark.parametrize(
    "marked",
    [
        *("Final Answer: {}", "**Final Answer:** {}", "**final answer**: {}", "## Final Answer\n{}"),
        *("最终答案：{}", "Thought: done.\nFinal Answer: {}", "<think>a</think>\n{}", "<answer>{}</answer>"),
    ],
)
def test_an_answer_loses_its_marker(marked):
    assert parse_reply(marked.format("**42**")).text == "**42**"


@pytest.mark.parametrize(
    "text",
    [
        *("", " \n", "<think>a</think>", "<think>\n```python\nf()\n```", "Final Answer:", "```python\n```"),
        *("Next:\n```python", "```\ndf.pivot(index=", "<code>\nf(", "```python\nf()\n```\n```python\ng("),
    ],
)
def test_nothing_usable_is_malformed(text):
    reply = parse_reply(text)
    assert (reply.kind, reply.cells) == ("malformed", [])


@pytest.mark.parametrize(
    "text", ["```python\ndf = df", "```\n12", "```json\n[1]", "<code>\nf()", '```python\nx = """\n```\nmore']
)
def test_a_block_left_open_by_the_length_limit_is_malformed(text):
    assert parse_reply(text, cut_off=True).kind == "malformed"


def test_a_closed_block_survives_the_length_limit():
    assert parse_reply("```python\nf()\n```\nOutput:\n```\n1\n1", cut_off=True).cells == ["f()"]


def test_strip_reasoning_leaves_code_alone():
    code = "```python\ns = '<think>a</think>'\n```"
    assert strip_reasoning(f"<thinking>hm</thinking>\n{code}\nOutput: 1") == f"{code}\nOutput: 1"


@pytest.mark.parametrize(
    ("text", "runs"),
    [
        ("total = df['a'].sum()\nprint(total)", True),
        ("for n in sizes:\n    print(n)", True),
        ("x = 5", False),
        ("Call it like this:\nprint(total)", False),
        ("Final Answer: print(1)", False),
    ],
)
def test_a_program_with_no_fence_runs_if_it_prints(text, runs):
    assert parse_reply(text).cells == [text] * runs
    assert not parse_reply(text, cut_off=True).cells
