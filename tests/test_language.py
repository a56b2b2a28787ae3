"""Messages in Chinese."""

import os
import re
import subprocess
import sys

import pytest

from codeact import Agent, UsageError
from codeact.language import SLOT, translate, translate_diff
from scripts import messages
from tests.office_files import ledger

ENTRIES = [entry for entry in messages.stored() if entry.id]


@pytest.fixture
def chinese(monkeypatch):
    monkeypatch.setenv("CODEACT_LANG", "zh")


def test_every_message_is_translated():
    translated = {(entry.context, entry.id) for entry in ENTRIES if entry.string}
    assert [key for key in messages.messages() if key not in translated] == [], "Run `make messages`."


def test_no_translation_outlives_its_message():
    found = {
        (entry.context, entry.id) for entry in ENTRIES if messages.NOT_EXTRACTED not in entry.user_comments
    }
    assert found - messages.messages().keys() == set(), "Run `make messages`."


def test_a_translation_has_its_messages_values():
    def values(text):
        return {index for index, _ in SLOT.findall(text)}

    lossy = [entry.id for entry in ENTRIES if values(entry.id) != values(entry.string)]
    assert lossy == ["Saved like this, {0} would lose {1}. To change {2}"]


def test_each_message_is_found_by_its_wording(chinese):
    unfound = []
    for entry in (entry for entry in ENTRIES if entry.string != entry.id):
        english, expected = (SLOT.sub(lambda slot: f"7{slot[1]}", text) for text in (entry.id, entry.string))
        if (translate_diff if entry.context else translate)(english) != expected:
            unfound.append(english)
    assert unfound == []


@pytest.mark.parametrize(
    ("english", "expected"),
    [
        ("Overwrites your file a b.csv.", "覆盖你的文件 a b.csv。"),
        ("a.csv: Loading leaves out the total rows ('Total').", "a.csv：加载时略去了合计行（'Total'）。"),
        ("'n', 'm' is text, not numbers, because of 'x'.", "'n', 'm' 是文本而不是数字，因为其中有 'x'。"),
        ("The cell was interrupted. Variables are kept.", "单元格被中断。变量已保留。"),
        ("Wording of an earlier release.", "Wording of an earlier release."),
    ],
)
def test_messages_that_are_put_together(chinese, english, expected):
    assert translate(english) == expected


def test_the_users_data_in_a_diff_stays_as_it_is(chinese):
    diff = "-The contents are the same.\n  B2 (Sheet S): 'Binary content.' → 'x. Saved y'"
    assert translate_diff(diff) == diff


def test_one_stored_request_is_read_in_each_language(tmp_path, monkeypatch):
    (tmp_path / "b.xlsx").write_bytes(ledger())
    code = "import openpyxl as 库\n簿 = 库.load_workbook('b.xlsx')\n簿.active['C4'] = 1\n簿.save('b.xlsx')"
    with Agent(critic=False).session([tmp_path / "b.xlsx"]) as session:
        english = str(session.execute(code).pending)
    monkeypatch.setenv("CODEACT_LANG", "zh")
    (request,) = Agent().approvals()
    ours = [
        line for line in str(request).split("输出：")[0].splitlines() if not re.match(r"[! ] +\d+ \|", line)
    ]
    assert set(re.findall("[a-z]{4,}", " ".join(ours[1:]))) == {"xlsx", "edger", "xcel"}, ours
    assert "Keep these changes?" in english and request.findings[0].message == "Overwrites your file b.xlsx."


def test_an_exception_keeps_its_released_message(chinese):
    with pytest.raises(UsageError, match="is a list of functions"):
        Agent(tools="x")


@pytest.mark.parametrize(
    "words", [["--help"], ["replay", "--help"], ["sessions", "-h"], ["run"], ["run", "--nothing"]]
)
def test_the_locale_gives_help_and_errors_in_chinese(words):
    environment = os.environ | {"CODEACT_LANG": "", "LC_ALL": "", "LANG": "zh_CN.UTF-8", "PYTHONUTF8": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "codeact", *words], capture_output=True, text=True, env=environment
    )
    text = done.stdout + done.stderr
    assert re.search("[一-鿿]", text) and not re.search(r"\b(the|is|Usage|See|such)\b", text), text
