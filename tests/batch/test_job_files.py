"""Tables of jobs, as spreadsheets save them."""

import io
import warnings
from pathlib import Path

import pytest

from codeact.batch.jobs import JobFile


def inputs(text):
    return [job.inputs for job in JobFile(io.BytesIO(text.encode()), "jobs.csv", Path(), code="pass")]


@pytest.mark.parametrize(
    "text",
    [
        "zip,n\n02134,1\n10001,2.5\n",
        "sep=;\r\nzip;n\r\n02134;1\r\n10001;2.5\r\n",
        "sep=|\nzip|n\n02134|1\n10001|2.5\n",
        "zip, n\n02134, 1\n   \n10001, 2.5\n",
    ],
)
def test_each_spelling_gives_the_same_jobs(text):
    with warnings.catch_warnings(action="error"):
        assert inputs(text) == [{"zip": "02134", "n": 1}, {"zip": "10001", "n": 2.5}]


@pytest.mark.parametrize("cell", ["1,234", "2,5", "$3", "２．５", "1.5万", "n/a"])
def test_a_cell_that_makes_its_column_text_is_named_once(cell):
    with pytest.warns(UserWarning) as caught:
        assert inputs(f"k;n\na;1\nb;{cell}\nc;3\n")[0] == {"k": "a", "n": "1"}
    assert [f"'n' is given as text, not numbers, because of {cell!r}" in str(w.message) for w in caught] == [
        True
    ]
