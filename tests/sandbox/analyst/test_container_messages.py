"""What the container writes for a person reaches the host as a message, and never reaches a cell as one."""

import pytest

from codeact.analyst.tables.loading import Table
from codeact.analyst.tables.profiles import read_profiles
from codeact.language import translate
from codeact.runtime.managed_sandbox import ManagedSandbox

SALES = """Unit: thousands
Q1. Final,share,cost
1,5%,10
2,6%,20
loading,7%,30
"""


@pytest.fixture(autouse=True)
def chinese(monkeypatch):
    monkeypatch.setenv("CODEACT_LANG", "zh")


def test_a_profile_has_messages_and_says_which_are_doubts():
    with ManagedSandbox() as box:
        box.write("sales.csv", SALES.encode())
        box.write("empty.csv", b"")
        sales, empty = read_profiles(box.inspect("profile", 60, paths=["sales.csv", "empty.csv"]))
    assert sales.warnings == (
        "Above the table: 'Unit: thousands'",
        "'Q1. Final' is text, not numbers, because of 'loading'.",
        "'share' held percentages; loading makes them fractions (5% is 0.05).",
    )
    (doubt,) = sales.doubts
    assert doubt.columns == ("Q1. Final",)
    assert translate(doubt.text) == "'Q1. Final' 列是文本而不是数字，因为其中有 'loading'。"
    assert translate(empty.error) == "文件是空的"


def test_warnings_and_notes_about_a_cell_are_messages(box):
    cell = box.run(
        "import pandas as pd; df = pd.DataFrame({'a': ['East']}); df[df.a == 'east']\n"
        "file = open('/tmp/out.txt', 'w'); file.write('x'); file.flush()"
    )
    assert list(map(translate, cell.warnings)) == ["第 1 行：'a' 中没有 'east' 这个值。最接近的是：'East'。"]
    saved = box.snapshot()
    assert translate(saved.namespace.skipped["file"]) == "打开的文件"
    assert translate(saved.notes[0]).endswith("请把结果保存在工作目录中：/tmp/out.txt。")


def test_a_cell_gets_plain_text(box, value):
    box.write("a.docx", b"nonsense")
    value(box, "try: read_document('a.docx')\nexcept Exception as error: kept = error")
    assert value(box, "type(str(kept)), kept.args") == "(str, ('it is damaged or cut short',))"
    assert value(box, "import pickle; b'sandbox.messages' in pickle.dumps(kept)") == "False"


@pytest.mark.parametrize(
    ("plain_read", "expected"),
    [("it needs the right encoding and separator", True), ("it cannot be parsed", False)],
)
def test_a_table_stored_with_plain_text_keeps_its_meaning(plain_read, expected):
    stored = (
        '{"path": "a.csv", "sheet": null, "call": "", "rows": 1, "columns": ["a"], "shown_whole": false, '
        f'"remarks": ["This sheet is hidden."], "plain_read": "{plain_read}"}}'
    )
    table = Table.model_validate_json(stored)
    assert (table.needs_only_format, translate(table.remarks[0])) == (expected, "This sheet is hidden.")
