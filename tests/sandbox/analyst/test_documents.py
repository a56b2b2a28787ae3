"""PDF, Word and PowerPoint files, scans, archives and DuckDB files give the frames that a CSV would."""

import io
import zipfile

import duckdb
import pptx
import pypdfium2
import pytest
from pptx.chart.data import CategoryChartData

from tests.office_files import NEW_PAGE, RULES, pdf, scan, word, xlsx, zipped

ROWS = [["Item", "Code", "Amount"], ["Paper", "007", "1,200.50"], ["Blue ink", "012", "(30.00)"]]
CLEAN = {"Item": ["Paper", "Blue ink"], "Code": ["007", "012"], "Amount": [1200.5, -30]}


def invoice(number, amounts, write=pdf, **options):
    lines = [[f"Part {n}", "1", f"{amount:,.2f}"] for n, amount in enumerate(amounts, 1)]
    net = sum(amounts)
    ends = [
        ["", label, f"{amount:,.2f}"]
        for label, amount in (("Subtotal", net), ("VAT", net / 5), ("Total", net * 1.2))
    ]
    heading = [f"Invoice No: INV-{number}", f"Date: 2024-03-0{number}"]
    return write(*heading, [["Item", "Quantity", "Amount"], *lines, *ends], **options)


def slides(rows):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Costs"
    table = slide.shapes.add_table(len(rows), len(rows[0]), 0, 0, 900, 900).table
    for r, row in enumerate(rows):
        for c, text in enumerate(row):
            table.cell(r, c).text = text
    deck.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize("rules", RULES)
def test_a_table_in_a_pdf(profiler, rules):
    frame, warnings = profiler.read(
        "a.pdf", pdf("Costs in March", [*ROWS, ["Total", "", "1,170.50"]], rules=rules)
    )
    assert frame == CLEAN
    assert "Costs in March" in warnings


@pytest.mark.parametrize("repeat", [0, 1])
@pytest.mark.parametrize("rules", ["grid", "no rules"])
def test_a_table_over_several_pages_is_one(profiler, rules, repeat):
    rows = [[f"客户{n}", str(n * 3) if n % 2 else "", "" if n % 2 else str(n)] for n in range(1, 78)]
    frame, _ = profiler.read("a.pdf", pdf([["名称", "借方", "贷方"], *rows], rules=rules, repeat=repeat))
    assert frame["名称"] == [row[0] for row in rows]
    assert frame["借方"] == [int(row[1]) if row[1] else None for row in rows]


@pytest.mark.parametrize("rules", ["grid", "no rules"])
def test_a_wrapped_cell_is_one(profiler, rules):
    rows = [["Item", "Code", "Amount"], ["Paper", "007", "1,200.50"], ["Blue\nink", "012\n", "(30.00)\n"]]
    assert profiler.read("a.pdf", pdf([*rows, ["Pens", "013", "4.00"]], rules=rules))[0]["Item"] == [
        "Paper",
        "Blue ink",
        "Pens",
    ]


def test_another_table_on_the_next_page_stays_apart(profiler):
    tables = profiler.put("a.pdf", pdf(ROWS, NEW_PAGE, [["Name", "Age", "Size"], ["Ann", "30", "7"]]))
    assert [profiler.frame(table) for table in tables] == [CLEAN, {"Name": ["Ann"], "Age": [30], "Size": [7]}]


@pytest.mark.parametrize(
    ("name", "data"), [("a.docx", word("Costs", ROWS)), ("a.pptx", slides(ROWS))], ids=["docx", "pptx"]
)
def test_a_table_in_word_or_powerpoint(profiler, name, data):
    assert profiler.read(name, data)[0] == CLEAN


def test_merged_labels_are_filled_and_merged_amounts_count_once(profiler):
    rows = [["组", "品", "运费"], ["甲", "a", "10"], [None, "b", None], ["乙", "c", "5"]]
    spans = [((0, 1), (0, 2)), ((2, 1), (2, 2))]
    for name, data in (("a.docx", word(rows)), ("a.pdf", pdf(rows, spans=spans))):
        assert profiler.read(name, data)[0] == {
            "组": ["甲", "甲", "乙"],
            "品": ["a", "b", "c"],
            "运费": [10, None, 5],
        }


def test_a_chart_on_a_slide_gives_its_data(profiler):
    deck, data = pptx.Presentation(), CategoryChartData()
    data.categories = ["East", "West"]
    data.add_series("Sales", [1.5, 2])
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_chart(51, 0, 0, 900, 900, data)
    deck.save(out := io.BytesIO())
    assert profiler.read("a.pptx", out.getvalue())[0] == {"category": ["East", "West"], "Sales": [1.5, 2]}


def test_text_is_a_table_of_lines(profiler):
    frame, _ = profiler.read("a.pdf", pdf("付款期限为三十天。", NEW_PAGE, "Signed in Oslo"))
    assert frame == {
        "page": [1, 1, 2, 2],
        "text": ["付款期限为三十天。", "Page 1", "Signed in Oslo", "Page 2"],
    }
    assert profiler.run("print(read_document('a.pdf'))").startswith("付款期限为三十天。\n")


def test_tracked_changes_count_as_accepted(profiler):
    plain = zipfile.ZipFile(io.BytesIO(word("Pay in @ days")))
    change = b"</w:t></w:r><w:del><w:r><w:delText>30</w:delText></w:r></w:del>"
    change += b"<w:ins><w:r><w:t>60</w:t></w:r></w:ins><w:r><w:t>"
    parts = {name: plain.read(name) for name in plain.namelist()}
    parts["word/document.xml"] = parts["word/document.xml"].replace(b"@", change)
    assert profiler.read("a.docx", zipped(parts))[0]["text"] == ["Pay in 60 days"]


def test_a_folder_of_like_invoices_is_one_table(profiler):
    profiler.box.write("bills/一月.pdf", invoice(1, [1000, 250]))
    profiler.box.write("bills/b.pdf", invoice(2, [40], rules="no rules"))
    profiler.box.write("bills/c.docx", invoice(3, [5, 10], write=word))
    profiler.box.write("bills/torn.pdf", invoice(4, [7])[:300])
    torn, rows, documents = profiler.profile("bills")
    assert (torn.path, torn.error) == ("bills/torn.pdf", "it is damaged, or not a PDF")
    assert "has nothing from 'bills/torn.pdf'" in " ".join(rows.changes)
    frame = profiler.frame(rows)
    assert list(frame) == ["source_file", "Invoice No", "Date", "Item", "Quantity", "Amount"]
    assert frame["Amount"] == [40, 5, 10, 1000, 250]
    assert frame["source_file"][-1] == "bills/一月.pdf"
    totals = profiler.frame(documents)
    assert dict(zip(totals["Invoice No"], totals["Total"], strict=True)) == {
        "INV-1": 1500,
        "INV-2": 48,
        "INV-3": 18,
    }


def test_invoices_in_one_file_are_one_table(profiler):
    pages = [invoice(n, [n * 10, 5], write=lambda *parts: [*parts, NEW_PAGE]) for n in range(1, 5)]
    _, documents = profiler.put("all.pdf", pdf(*(part for page in pages for part in page)))
    frame = profiler.frame(documents)
    assert (frame["Invoice No"], frame["Total"]) == (["INV-1", "INV-2", "INV-3", "INV-4"], [18, 30, 42, 54])


@pytest.mark.parametrize(
    ("name", "form", "angle"), [("s.pdf", "PDF", 0.8), ("s.png", "PNG", -1.5), ("s.jpg", "JPEG", 90)]
)
def test_a_scan_is_read_and_marked(profiler, name, form, angle):
    rows = [["名称", "数量", "金额"], ["办公用品", "12", "1,200.50"], ["Printer paper", "30", "450.00"]]
    frame, warnings = profiler.read(name, scan(pdf("三月份采购清单", rows), form, angle))
    assert frame == {"名称": ["办公用品", "Printer paper"], "数量": [12, 30], "金额": [1200.5, 450]}
    assert "Read by OCR" in warnings


def many_pages(count):
    document = pypdfium2.PdfDocument.new()
    for _ in range(count):
        document.new_page(200, 200)
    document.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", lambda: pdf(ROWS, encrypt="secret"), "password-protected"),
        ("a.pdf", lambda: many_pages(501), "501 pages, and at most 500"),
        ("a.docx", lambda: word("x")[:500], "damaged"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "password-protected"),
        ("a.doc", lambda: b"\xd0\xcf\x11\xe0" + bytes(600), "save it as docx"),
        ("a.png", lambda: b"no picture", "damaged"),
        ("a.zip", lambda: zipped({"a.csv": "k\n1"})[:40], "damaged"),
        ("a.zip", lambda: zipped({f"{n}.csv": "k\n1" for n in range(1001)}), "1,001 files"),
        ("a.zip", lambda: zipped({"a.csv": bytes(600 << 20)}), "unpacks to 600 MB"),
        ("a.zip", lambda: zipped({"b.zip": zipped({"a.csv": "k\n1"})}), "inside an archive"),
        ("a.rar", lambda: b"Rar!\x1a\x07\x00", "only zip"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(profiler, name, make, cause):
    (profile,) = profiler.put(name, make())
    assert cause in profile.error


@pytest.mark.parametrize("encoding", ["gbk", "utf-8"])
def test_what_a_zip_holds_is_read_under_its_own_name(profiler, encoding):
    name = "三月/销售明细.csv".encode(encoding)
    files = {
        "?" * len(name): "店,额\n甲,1\n".encode("gbk"),
        "../b.xlsx": xlsx({"S": [["k"], ["a"]]}),
        "c.pdf": pdf(ROWS),
    }
    tables = profiler.put("a.zip", zipped(files | {"__MACOSX/._c.pdf": "x"}).replace(b"?" * len(name), name))
    assert {table.path: profiler.frame(table) for table in tables} == {
        "a.zip/三月/销售明细.csv": {"店": ["甲"], "额": [1]},
        "a.zip/../b.xlsx": {"k": ["a"]},
        "a.zip/c.pdf": CLEAN,
    }
    assert "Blue ink" in profiler.run("print(read_document('a.zip/c.pdf'))")
    assert not [path for path, entry in profiler.box.snapshot().files.items() if "unkept" in path]


def test_each_table_of_a_duckdb_file(profiler, tmp_path):
    with duckdb.connect(tmp_path / "w.duckdb") as database:
        database.sql("create table \"发票\" as select '007' as code, 1.5 as amount")
        database.sql("create schema old; create view old.v as select 2 as n")
    tables = profiler.put("w.db", (tmp_path / "w.duckdb").read_bytes())
    assert {table.table: profiler.frame(table) for table in tables} == {
        "发票": {"code": ["007"], "amount": [1.5]},
        "old.v": {"n": [2]},
    }
