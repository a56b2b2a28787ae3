"""Tables of jobs, as spreadsheets save them."""

import csv
import io
from pathlib import Path

import pytest

from codeact import UsageError
from codeact.batch.jobs import JobFile


def inputs(text, text_columns=()):
    jobs = JobFile(io.BytesIO(text.encode()), "jobs.csv", Path(), code="pass", text_columns=text_columns)
    return [job.inputs for job in jobs]


def column(cells):
    csv.writer(text := io.StringIO()).writerows([("k", "n"), *(("a", cell) for cell in cells)])
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "zip,n\n02134,1\n10001,2.5\n",
        "sep=;\r\nzip;n\r\n02134;1\r\n10001;2.5\r\n",
        "sep=|\nzip|n\n02134|1\n10001|2.5\n",
        'n, zip\n1, 02134\n2.5, "10001"\n',
        "zip, n\n02134, 1\n   \n10001, 2.5\n",
    ],
)
def test_each_spelling_gives_the_same_jobs(text):
    assert inputs(text) == [{"zip": "02134", "n": 1}, {"zip": "10001", "n": 2.5}]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200.50", "45", ""], [1200.5, 45, None]),
        (["1.200,50", "2,5", "1.200"], [1200.5, 2.5, 1200]),
        (["1,200", "1,200,000", "12,34,567", "1'000", "1\u00a0000"], [1200, 1200000, 1234567, 1000, 1000]),
        (["$1,200", "-$3", "$-4", "($5.50)", "6-"], [1200, -3, -4, -5.5, -6]),
        (["¥30", "1.5万", "2亿元", "２．５", "−1"], [30, 15000, 200000000, 2.5, -1]),
        (["12.5%", "7 %"], [0.125, 0.07]),
        (["1.234", ".5", "+2", "1e5", "1.5E-03"], [1.234, 0.5, 2, 100000.0, 0.0015]),
        (["1.234"], [1.234]),
        (["02134", "10001", "K1A 0B1"], ["02134", "10001", "K1A 0B1"]),
        (['="10001"', "10002"], ["10001", "10002"]),
        (["+8613800138000", "13800138000"], ["+8613800138000", "13800138000"]),
        (["192.168.100.200", "2024-01-05", "12E3", "10²"], ["192.168.100.200", "2024-01-05", "12E3", "10²"]),
    ],
)
def test_a_column_is_read_as_a_person_reads_it(cells, values):
    assert repr([row["n"] for row in inputs(column(cells))]) == repr(values)


@pytest.mark.parametrize(
    ("cells", "fault"),
    [
        (["1", "n/a"], "line 3: 'n/a' in the column 'n' is not a number, but '1' on line 2 is"),
        (["A12", "B7", "1001"], "line 2: 'A12' .* '1001' on line 4"),
        (["1.5", "007"], "line 3: '007'"),
        (["45", "1,200"], "line 3: '1,200' .* could be 1200 or 1.2"),
        (["1.5", "2,5"], "line 3: '2,5' .* another decimal mark"),
        (["$3", "€3"], "line 3: '€3' .* another currency"),
        (["5", "5%"], "line 3: '5%' .* another unit"),
        (["30元/件", "45元/件"], "line 2: '30元/件' .* has a unit"),
        (["$5/h", "1.5k"], "line 2: '.5/h' .* has a unit"),
        (["12.5 kg", "3"], "line 2: '12.5 kg' .* has a unit"),
    ],
)
def test_a_doubtful_column_is_refused_unless_it_is_named_as_text(cells, fault):
    with pytest.raises(UsageError, match=f"{fault}.*--text-column 'n'"):
        inputs(column(cells))
    assert [row["n"] for row in inputs(column(cells), ["n"])] == cells


def test_other_columns_show_the_decimal_mark():
    assert inputs('a,b\n"1,200",2.5\n') == [{"a": 1200, "b": 2.5}]
    assert inputs("a;b\n1.200;2,5\n") == [{"a": 1200, "b": 2.5}]
    with pytest.raises(UsageError, match=r"could be 1\.2 or 1200"):
        inputs("a;b\n1.200;2\n")
    with pytest.raises(UsageError, match="no column 'c'"):
        inputs("a,b\n1,2\n", ["c"])


@pytest.mark.parametrize("cells", [["1月", "2月"], ["1st", "2nd"], ["12 Main St", "4B"], ["3M", "IBM"]])
def test_names_that_begin_with_a_digit_are_text(cells):
    assert [row["n"] for row in inputs(column(cells))] == cells
