"""`codeact batch`, as a user runs it."""

import json
import subprocess
import sys

import pytest

from codeact import Agent


@pytest.fixture
def codeact(tmp_path):
    def call(*arguments, stdin=None):
        command = [sys.executable, "-c", "from codeact.cli import main; main()", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True, check=False)

    return call


def rows(text):
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def test_json_lines_go_in_and_come_out_in_order_and_approve_lets_the_rest_finish(codeact, tmp_path):
    jobs = [
        {"code": "import os\nos.system('echo hi')", "id": "flagged"},
        {"code": "result = [n * n, float('-inf'), float('nan'), '中文 \" NaN']", "inputs": {"n": 3}},
        {"code": "open('a.txt', 'w').write('a')", "id": "../up"},
    ]
    (tmp_path / "jobs.jsonl").write_text("\n".join(map(json.dumps, jobs)))
    command = (
        "batch jobs.jsonl --name cli --workers 1 --isolation process --memory 256m --no-rehearse --out o"
    )
    first = codeact(*command.split())
    assert first.returncode == 3, first.stderr
    assert [(row["id"], row["status"], row["value"]) for row in rows(first.stdout)] == [
        *(
            ("flagged", "waiting", None),
            (1, "ok", [9, "-Infinity", None, '中文 " NaN']),
            ("../up", "ok", None),
        )
    ]
    assert [path.parent.parent for path in tmp_path.rglob("a.txt")] == [tmp_path / "o"]
    (card,) = Agent().approvals()
    assert f"codeact approve {card.id}" in first.stderr
    assert "again" in codeact("approve", card.id).stderr
    second = codeact(*command.split())
    assert (second.returncode, rows(second.stdout)[0]["stdout"]) == (0, "hi\n")
    assert rows(second.stdout)[1:] == rows(first.stdout)[1:]


def test_each_row_of_a_table_is_given_to_the_same_code(codeact, tmp_path):
    (tmp_path / "job.py").write_text("result = [城市, 12 / unit_price]")
    flags = "--code job.py --workers 1 --isolation process --memory 256m --out results.jsonl --no-progress"
    done = codeact("batch", "-", *flags.split(), stdin="城市,unit price\n上海,4\n北京,0\n")
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "")
    good, bad = rows((tmp_path / "results.jsonl").read_text(encoding="utf-8"))
    assert (good["value"], bad["error"]["name"]) == (["上海", 3], "ZeroDivisionError")


def test_a_bad_line_stops_the_batch_before_any_job(codeact):
    done = codeact("batch", "-", stdin='{"code": "result = 1"}\n{"code": \n')
    assert (done.returncode, done.stdout) == (2, "")
    assert "stdin, line 2" in done.stderr
