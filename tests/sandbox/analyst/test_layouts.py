"""Tables as people lay them out, as CSV and as a sheet."""

import csv
import io
import json

import pytest

from tests.office_files import xlsx


def as_csv(rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    return out.getvalue()


def padded(rows):
    return as_csv([*row, *[None] * (max(map(len, rows)) - len(row))] for row in rows)


FORMS = {
    "csv": (as_csv, "t.csv"),
    "cr": (lambda rows: as_csv(rows).replace("\n", ""), "t.csv"),
    "padded": (padded, "t.csv"),
    "xlsx": (lambda rows: xlsx({"S": rows}), "t.xlsx"),
}


@pytest.fixture(params=FORMS)
def put(request, profiler):
    write, name = FORMS[request.param]
    return lambda rows: profiler.put(name, write(rows))


def set_aside(profiler, profile):
    return json.loads(profiler.run(f"{profile.set_aside}\nprint(df.to_json(orient='records'))"))


def test_titled_tables_with_one_header_stay_apart(profiler, put):
    fuel = [["Fuel costs"], [], ["Item", "Amount"], ["Diesel", 100], ["Oil", 30], ["Total", 130], []]
    tables = put([*fuel, ["Office costs"], ["Item", "Amount"], ["Paper", 11], ["Ink", 22], ["Total", 33]])
    assert {table.table: profiler.frame(table) for table in tables} == {
        "Fuel costs": {"Item": ["Diesel", "Oil"], "Amount": [100, 30]},
        "Office costs": {"Item": ["Paper", "Ink"], "Amount": [11, 22]},
    }


def test_tables_of_different_widths_stay_apart(profiler, put):
    rows = [
        ["店", "额"],
        ["甲", 1],
        ["乙", 2],
        ["注：未审计"],
        [],
        ["姓名", "工号", "年龄"],
        ["丙", "007", 30],
        [],
    ]
    tables = put([*rows, ["year", "rate"], [2023, 0.5], [2024, 0.75]])
    assert [profiler.frame(table) for table in tables] == [
        {"店": ["甲", "乙"], "额": [1, 2]},
        {"姓名": ["丙"], "工号": ["007"], "年龄": [30]},
        {"year": [2023, 2024], "rate": [0.5, 0.75]},
    ]


def test_tables_beside_each_other_stay_apart(profiler, put):
    rows = [["Item", "Cost", None, "Item", "Price"], ["a", 1, None, "x", 7], ["b", 2, None, "y", 8]]
    tables = put([*rows, [None, None, None, "z", 9]])
    assert [profiler.frame(table) for table in tables] == [
        {"Item": ["a", "b"], "Cost": [1, 2]},
        {"Item": ["x", "y", "z"], "Price": [7, 8, 9]},
    ]


def test_gaps_within_one_table_do_not_cut_it(profiler, put):
    rows = [["id", "name", None, "city", "n"], [1, "a", None, "x", 7], [], [2, "b", None, "y", 8], []]
    (table,) = put([*rows, [3, "c", None, "z", "-"], [4, "d", None, "w", 9]])
    assert profiler.frame(table)["n"] == [7, 8, None, 9]


@pytest.mark.parametrize("periods", [[2024, 2023], ["31 Dec 2024", "31 Dec 2023"], ["本期", "上期"]])
def test_a_balance_sheet_keeps_its_header_and_its_subtotals(profiler, put, periods):
    lines = [
        ["Cash", 10, 8],
        ["Stock", 30, 20],
        ["Total current assets", 40, 28],
        ["Land", 50, 50],
        ["Plant", 5, 7],
    ]
    lines += [["Total fixed assets", 55, 57], ["Total assets", 95, 85]]
    rows = [[None, label, None, *figures] for label, *figures in lines]
    (table,) = put([["Acme Ltd"], ["Balance sheet"], [None, None, None, *periods], [None, "Assets"], *rows])
    labels, *figures = profiler.frame(table).items()
    assert [name for name, _ in figures] == [str(period) for period in periods]
    assert dict(zip(labels[1], figures[0][1], strict=True)) == {"Assets": None} | {a: b for a, b, _ in lines}
    assert "totals of other rows" in " ".join(table.warnings)


@pytest.mark.parametrize("label", ["Total Office Supplies Ltd", "Total Fitness", "Total profit"])
def test_a_word_is_no_proof_of_a_total(put, label):
    (table,) = put(
        [
            ["date", "name", "n"],
            ["2024-01-02", "Oak", 120],
            ["2024-01-03", label, 31],
            ["2024-01-04", "Elm", 4],
        ]
    )
    assert (table.rows, table.warnings) == (3, ())


def test_a_supplier_that_adds_up_by_chance_stays(put):
    (table,) = put(
        [["city", "name", "n"], ["Oslo", "Oak", 1], ["Lima", "Elm", 2], ["Pune", "Total Fitness", 3]]
    )
    assert table.rows == 3


def test_what_is_left_out_stays_within_reach(profiler, put):
    note = "Note: the opening balance of 1,250 was carried over from the ledger of the year before."
    rows = [
        ["region", "shop", "n"],
        ["East", "a", 1],
        ["East", "b", 2],
        ["East Total", None, 3],
        ["West", "c", 1200],
    ]
    (table,) = put([*rows, ["West", "d", 5], ["West Total", None, "1,205"], [], [note]])
    assert profiler.frame(table)["n"] == [1, 2, 1200, 5]
    kept = [[cell for cell in row.values() if cell] for row in set_aside(profiler, table)]
    assert kept == [["East Total", 3], ["West Total", 1205], [note]]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("k,n\n'Oslo, East',1\n'O''Neil',2\n", ["Oslo, East", "O'Neil"]),
        ('k,n\n"a \\"big\\" one, red",1\n"b",2\n', ['a "big" one, red', "b"]),
        ("k,n\n'90s rock,1\nfarmers',2\n", ["'90s rock", "farmers'"]),
        ('k,n\n"C:\\data\\",1\n"b",2\n', ["C:\\data\\", "b"]),
    ],
)
def test_other_quote_marks(profiler, text, names):
    assert profiler.read("t.csv", text)[0] == {"k": names, "n": [1, 2]}
