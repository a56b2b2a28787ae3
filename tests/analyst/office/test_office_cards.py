"""Approval cards for workbooks and databases, and how a cell that damages a workbook is sent back."""

import sqlite3
from contextlib import closing

import duckdb
import pytest

from codeact import Policy
from codeact.analyst.office.workbooks import WorkbookFormat
from tests.office_files import ledger, pdf
from tests.scripting import last_heard, py, scripted, value

LOSSY = "import openpyxl\nbook = openpyxl.load_workbook('b.xlsx')\nbook['Ledger']['C4'] = 300\nbook.save('b.xlsx')"
SAFE = "update_rows('b.xlsx', [{'Invoice': 'INV-2', 'Net': 300}], key='Invoice')"
LEDGER = ledger()


@pytest.fixture
def office(tmp_path):
    (tmp_path / "b.xlsx").write_bytes(LEDGER)
    return tmp_path


def test_a_lossy_write_is_sent_back_and_the_safe_one_asks_once(office):
    agent, model = scripted(py(LOSSY), py(SAFE), "Corrected.")
    with agent.session(folder=office) as session:
        request = session.run("Correct INV-2 to 300.").pending
        assert "update_rows('b.xlsx'" in last_heard(model, 0)
        assert "would lose the saved results of 6 formulas" in last_heard(model, 1)
        assert request.effects[0].diff.splitlines()[1:] == [
            "Sheet Ledger: 1 cell changed",
            "  C4 (Net, INV-2): 250 → 300",
            "  3 formulas with a new result: D4 300 → 360, C6 390 → 440, D6 468 → 528",
            "Sheet Summary",
            "  1 formula with a new result: B2 468 → 528",
        ]
        assert (office / "b.xlsx").read_bytes() == LEDGER
        assert session.approve(request.id).answer == "Corrected."
        assert value(session, "float(pd.read_excel('b.xlsx', 'Summary').Value[0])") == "528.0"


def test_a_model_that_insists_gets_a_card_that_names_the_losses(office):
    agent, _ = scripted(py(LOSSY), py(LOSSY))
    assert "Lost: sparklines" in str(agent.run("What about INV-2?", [office / "b.xlsx"]).pending)


def test_losses_are_told_where_overwriting_is_allowed(office):
    agent, _ = scripted(policy=Policy(allow=["overwrite"]))
    with agent.session([office / "b.xlsx"]) as session:
        assert "b.xlsx lost the saved results" in " ".join(session.execute(LOSSY).notes)


def test_a_format_that_raises_lets_no_change_through(office, monkeypatch):
    monkeypatch.setattr(WorkbookFormat, "compare", lambda self, file: 1 / 0)
    with scripted(policy=Policy(allow=["overwrite"]))[0].session(folder=office) as session:
        (effect,) = session.execute(LOSSY).pending.effects
    assert "could not be compared in detail (ZeroDivisionError" in effect.diff
    assert (office / "b.xlsx").read_bytes() == LEDGER


def test_an_added_row_is_one_change(office):
    with scripted()[0].session([office / "b.xlsx"]) as session:
        request = session.execute("add_rows('b.xlsx', [{'Invoice': 'INV-4', 'Net': 10}], before=4)").pending
    assert request.findings[0].kind == "overwrite"
    lines = request.effects[0].diff.splitlines()
    assert lines[1:3] == ["Sheet Ledger: 1 row added", "  row 4 added: INV-4 | 10 | =C4*1.2 (12)"]


@pytest.mark.parametrize("engine", [sqlite3, duckdb], ids=["sqlite", "duckdb"])
def test_a_database_card_has_tables_and_rows(tmp_path, engine):
    with closing(engine.connect(str(tmp_path / "erp.db"))) as database:
        database.execute("create table 订单 (id int primary key, name text collate nocase, amount double)")
        database.execute("insert into 订单 values (1, 'a', 10.5), (2, 'b', 20), (3, 'c', 30)")
        database.execute("create table old as select 1 as n")
        database.execute("create table same as select 1 as n")
        database.commit()
    statements = [
        "update 订单 set name = 'A' where id = 1",
        "delete from 订单 where id = 2",
        "insert into 订单 values (4, 'd', null)",
        "drop table old",
    ]
    name = engine.__name__
    code = f"import {name}\nc = {name}.connect('erp.db')\nfor sql in {statements}:\n    c.execute(sql)\nc.commit()"
    with scripted()[0].session(folder=tmp_path) as session:
        lines = session.execute(code).pending.effects[0].diff.splitlines()
    assert set(lines) == {
        "Table 订单: 1 row changed, 1 row added, 1 row removed",
        "  id 1: name a → A",
        "  added: 4 | d | NULL",
        "  removed: 2 | b | 20.0",
        "Table old (deleted): 1 row removed",
    }


def test_an_invoice_that_comes_or_goes_changes_the_joined_table(tmp_path):
    def bill(number):
        (tmp_path / f"{number}.pdf").write_bytes(pdf([["Item", "Amount"], ["Ink", str(number * 10)]]))

    bill(1), bill(2)
    agent, _ = scripted(*[py("print(df.Amount.sum())"), "Summed."] * 3)
    with agent.session(folder=tmp_path) as session:
        sums = []
        for change in (lambda: None, lambda: bill(4), (tmp_path / "1.pdf").unlink):
            change()
            sums.append(session.run("Sum them").cells[0].stdout)
    assert sums == ["30\n", "70\n", "60\n"]


def test_a_cell_can_name_the_rows_that_loading_left_out(tmp_path):
    (tmp_path / "t.csv").write_text("k,n\na,1\nb,2\nTotal,3\n")
    agent, model = scripted(py("print(df_set_aside.n[0])"), "It is 3.")
    assert agent.run("What total does it state?", [tmp_path / "t.csv"]).cells[0].stdout == "3.0\n"
    assert "df_set_aside" in last_heard(model, 0)
