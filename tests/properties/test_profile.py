"""Any table, however it is saved, is read back by its profile's call; any text keeps to its budget."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Sandbox
from codeact.analyst.tables.description import describe
from codeact.analyst.tables.profiles import read_profiles
from codeact.models.model import estimate_tokens

PROFILE = (
    "import json\nfrom sandbox.analyst.tables import profile_files\nprint(json.dumps(profile_files([{!r}])))"
)


@pytest.fixture(scope="module")
def box():
    with Sandbox() as box:
        yield box


def profile(box, name, data):
    box.write(name, data)
    cell = box.run(PROFILE.format(name))
    assert cell.status == "ok", cell.error
    return read_profiles(json.loads(cell.stdout))


@given(
    rows=st.lists(
        st.tuples(
            st.sampled_from(["华东", "a, b", 'say "hi"', "x;y", "p|q", "two\nlines"]),
            st.integers(0, 999).map("{:04}".format),
            st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
        ),
        min_size=1,
        max_size=8,
    ),
    sep=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), (" ", ",")]),
    above=st.sampled_from([[], [["销售报表"]], [["销售报表", "", ""], []]]),
    below=st.sampled_from([[], [["合计", "", "1"]], [[], ["注：不含税"]]]),
)
def test_the_call_gives_back_the_table(box, rows, sep, encoding, ending, marks, above, below):
    spell = str.maketrans({",": marks[0], ".": marks[1]})
    body = [[name, code, f"{amount:,.2f}".translate(spell)] for name, code, amount in rows]
    out = io.StringIO()
    csv.writer(out, delimiter=sep, lineterminator=ending).writerows(
        [*above, ["地区", "编号", "金额"], *body, *below]
    )
    (found,) = profile(box, "t.csv", out.getvalue().encode(encoding))
    cell = box.run(f"{found.call}\nprint(df.to_json(orient='values', double_precision=2))")
    assert cell.status == "ok", (found, cell.error)
    assert json.loads(cell.stdout) == [list(row) for row in rows], found.call


@given(
    name=st.sampled_from(["t.csv", "t.xls", "t.json"]),
    data=st.binary(max_size=60) | st.text('ab01,;."\n -%合计', max_size=60).map(str.encode),
)
def test_any_file_gets_a_call_that_runs_or_a_reason(box, name, data):
    (found,) = profile(box, name, data)
    if found.call:
        assert box.run(f"{found.call}\nprint(len(df))").stdout == f"{found.rows}\n", found.call
    else:
        assert found.error or found.about


@given(
    files=st.integers(1, 30),
    width=st.integers(1, 120),
    kinds=st.integers(1, 30),
    word=st.text(max_size=30),
    budget=st.integers(0, 1500),
)
def test_the_text_keeps_to_its_budget(files, width, kinds, word, budget):
    raw = [
        {
            "path": f"{word}{number}.csv",
            "call": f"df = pd.read_csv({word + str(number)!r})",
            "rows": 5,
            "columns": [{"name": f"{word}{number % kinds}_{c}", "type": "str"} for c in range(width)],
            "warnings": [word],
        }
        for number in range(files)
    ]
    assert estimate_tokens(describe(read_profiles(raw), budget)) <= budget


FIELDS = st.sampled_from(["path", "call", "columns", "name", "type", "rows", "warnings", "variable", "error"])


@given(
    st.recursive(st.none() | st.integers() | st.text(), lambda s: st.lists(s) | st.dictionaries(FIELDS, s))
)
def test_whatever_the_guest_sends_is_safe_to_describe(raw):
    for sent in (raw, [raw], [{"path": "a.csv", "columns": raw, "call": "df = 1"}]):
        assert estimate_tokens(describe(read_profiles(sent))) <= 600
