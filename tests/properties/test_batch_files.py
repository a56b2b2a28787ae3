"""Files of jobs: what is written is what is read, and anything else is refused with its line."""

import csv
import io
import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import UsageError
from codeact.batch.jobs import JobFile, is_variable, variable_for

pytestmark = pytest.mark.quick

TEXT = st.text(st.characters(codec="utf-8"))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
CELL = st.text(st.sampled_from('ab 01,;\t"\r\n=数据é\u2028'), max_size=8).filter(
    lambda cell: cell[:2] != '="'
)


def read(data, name, folder=Path(), **usual):
    return list(JobFile(io.BytesIO(data), name, folder, **usual))


@given(st.lists(st.tuples(TEXT, JSON), max_size=4), st.sampled_from(["\n", "\r\n", "\n\n"]), st.booleans())
def test_json_lines_come_back_as_written(jobs, ending, escaped):
    lines = [json.dumps({"code": code, "inputs": {"x": x}}, ensure_ascii=escaped) for code, x in jobs]
    assert [(job.code, job.inputs["x"]) for job in read(ending.join(lines).encode(), "jobs.jsonl")] == jobs


@given(
    st.lists(st.tuples(CELL, st.integers(-(10**14), 10**14)), max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_comes_back_as_written(rows, delimiter, encoding):
    rows, text = [("text", 1), *rows], io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("word", "n"), *rows])
    jobs = read(text.getvalue().encode(encoding), "jobs.csv", code="result = n", text_columns=["word"])
    assert [(job.inputs["word"], job.inputs["n"]) for job in jobs] == rows


@given(
    st.binary(max_size=60)
    | st.lists(st.sampled_from([*'{}[]",:\n1\0', "code", "id", "files", "inputs"])).map(
        lambda parts: "".join(parts).encode()
    ),
    st.sampled_from(["jobs.csv", "jobs.jsonl", "stdin"]),
)
def test_any_bytes_give_jobs_or_a_usage_error(data, name):
    with suppress(UsageError):
        assert all(job.code or job.task for job in read(data, name, code="result = 1"))


@given(TEXT)
def test_any_column_name_gives_a_variable(column):
    assert is_variable(variable_for(column))


def test_a_column_holds_numbers_only_if_all_of_it_does():
    table = b"id,zip,card,price,class\n7,02134,1,1.5,a\n8,90210,1234567890123456789,,\n"
    first, second = read(table, "jobs.csv", task="Look it up.")
    assert (first.id, first.inputs) == (7, {"zip": "02134", "card": "1", "price": 1.5, "class_": "a"})
    assert second.inputs == {"zip": "90210", "card": "1234567890123456789", "price": None, "class_": ""}


def test_a_table_from_chinese_excel_with_its_files_beside_it(tmp_path):
    (tmp_path / "一月.csv").touch()
    table = "task,files,销售 地区\r\n请统计每个地区的销售总额,一月.csv; other.csv,华东地区\r\n".encode(
        "gb18030"
    )
    (job,) = read(table, "jobs.csv", tmp_path)
    assert (job.task, job.inputs) == ("请统计每个地区的销售总额", {"销售_地区": "华东地区"})
    assert job.files == (tmp_path / "一月.csv", Path("other.csv"))


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("j.jsonl", '{"code": "1"}\n\n[1]', "line 3: it is not a JSON object"),
        ("j.jsonl", '{"n": 1}', "line 1: it has no `code`"),
        ("j.jsonl", '{"code": "1", "n": 1, "inputs": {"n": 2}}', "both be the variable n"),
        ("j.jsonl", '{"code": "1", "files": [1]}', "list of paths"),
        ("j.csv", "code,n\n1,2\n1,2,3", "line 3: a cell has no column name"),
        ("j.csv", "code,n,n\n1,2,3", "same name"),
        ("j.csv", 'code\n"1', "not CSV"),
        ("j.csv", "code,inputs\n1,{", "line 2: `inputs`"),
    ],
)
def test_a_fault_names_its_line(name, text, fault):
    with pytest.raises(UsageError, match=fault):
        read(text.encode(), name)
